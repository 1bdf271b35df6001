# One job fails on many nodes: one incident, and a culprit if there is one.

# A collective waits ten minutes by default before it gives up on a dead peer.
span: 15m
# Clocks are corrected to within a second or so. A fault this soon after the first error still counts as first.
tolerance: 5s
# Beside findings that ask to restart or check the job, these classes also show that a job has ended.
classes: [channel_cleanup]
# How many nodes make a job's failure worth a look when nothing explains it. One node's Xid 45 is a Ctrl-C.
review_from: 2
