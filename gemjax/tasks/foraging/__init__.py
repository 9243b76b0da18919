"""The foraging task, in which an agent searches for hidden food in a continuous arena."""
