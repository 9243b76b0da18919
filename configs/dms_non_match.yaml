# Delayed non-match-to-sample: the correct target is the one whose colour differs from the sample's.
extends: dms
task: {non_match: true}
