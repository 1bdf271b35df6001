/* Stands in for NVIDIA's driver in the guest: it has that driver's device number, and prints what it is told.
 * A line written to /dev/kmsg would not do, because the agent believes only the kernel itself. */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#define NVIDIA_MAJOR 195

static ssize_t print(struct file *file, const char __user *text, size_t length, loff_t *offset)
{
	char line[512];

	if (length >= sizeof(line) || copy_from_user(line, text, length))
		return -EINVAL;
	line[length] = 0;
	pr_warn("%s\n", strim(line));
	return length;
}

static const struct file_operations operations = { .owner = THIS_MODULE, .write = print };

static int __init load(void)
{
	return register_chrdev(NVIDIA_MAJOR, "nvidia", &operations);
}

module_init(load);
MODULE_LICENSE("Apache-2.0");
