# DMS with four targets and four response keys.
extends: dms
task: {targets: 4}
