name: "@camoflow/review"
description: Buttons that give verdicts, and the key to camoflow's colours
operators:
  - right
  - wrong
  - reject
  - undo
  - key
  - check
  - show_tags
  - right_in_sample
  - wrong_in_sample
  - reject_in_sample
  - undo_in_sample
