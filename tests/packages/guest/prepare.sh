# Runs once in the guest's root, before its first boot.
set -eu
cd /root/guest

# The kernel has the drivers for its disk built in, so it needs no initramfs and no modules.
version=$(basename /usr/src/linux-headers-*-cloud-amd64 | sed s/linux-headers-//)
apt-get -qq -o APT::Sandbox::User=root download "linux-image-$version"
dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --one-top-level=kernel ./boot
echo 'obj-m := driver.o' >Kbuild
make -s -C "/usr/src/linux-headers-$version" M="$PWD" CONFIG_DEBUG_INFO_BTF_MODULES= modules
rm -r linux-image-*.deb /usr/src/* /usr/lib/gcc /usr/include /usr/share/doc/* /usr/share/locale/*

echo gpu-a01 >/etc/hostname
echo '127.0.0.1 localhost gpu-a01' >/etc/hosts
# It has no network.
: >/etc/resolv.conf
cp console.service /etc/systemd/system/
systemctl --quiet enable console.service
systemctl --quiet mask getty.target apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service
