"""Running a trained agent without learning: episodes, interventions, scores and policy export."""
