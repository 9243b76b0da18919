# DMS in which the foil's colour has a correlation of 0.6 with the sample's.
extends: dms
task: {foil_similarity: 0.6}
