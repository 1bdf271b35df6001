# Decodes the seven registers of Xid 74, after NVIDIA's Xid catalog. It holds for Hopper only.
# Each key is a variant in xid.yaml, gravest first, with its bits by register (counted from 1).
# A bit that is not listed makes the line `unexpected`.
fabric: {4: [18]}
mechanical: {1: [8, 9, 12, 16, 17, 21, 22, 24, 28], 3: [16, 19]}
parity: {1: [4, 5], 3: [0, 1, 2, 6], 5: [18, 19, 21, 22, 24, 25, 27, 28]}
unexpected: {1: [27, 29], 3: [13, 17, 18]}
secondary: {1: [1, 20], 4: [16, 17]}
corrected: {5: [20, 23, 26, 29]}
ignorable: {1: [0, 23, 30]}
