# A line in is a script in base64. A line out is its exit code, and then its output in base64.
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo ready
while read -r script; do
    echo "$script" | base64 -d >/run/script
    bash -eo pipefail /run/script </dev/null >/run/output 2>&1
    echo "$? $(base64 -w0 /run/output)"
done
