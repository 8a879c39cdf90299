format: 1
about: For NetHack. Code keeps a map of each level and the ways not yet taken, and the agent keeps its goal and notes.
files:
  map.md: {kind: table, about: lasting things by level and position, writers: [hook]}
  trail.md: {kind: table, about: places stood on in this level, writers: [hook], max_chars: 2400, when_full: drop_oldest}
  unexplored.md: {kind: table, about: openings of this level that were passed and not taken, writers: [hook]}
  progress.md: {kind: table, about: levels reached and the last prayer, writers: [hook]}
  recent.md: {kind: log, about: the latest actions and their effects, writers: [hook], max_entries: 8, when_full: drop_oldest}
  notes.md: {kind: table, about: what the agent has learned, writers: [plan], max_chars: 1200, when_full: drop_oldest}
  goal.md: {kind: card, about: the present goal, writers: [plan], max_chars: 400, when_full: refuse}
new_files: false
roles:
  plan:
    operations: [goal, note, search]
    turns: 5
pins:
  - {file: knowledge/nethack.md, chars: 2500}
  - {file: progress.md, chars: 500}
  - {file: notes.md, chars: 1400}
  - {file: map.md, chars: 800}
  - {file: trail.md, chars: 3400}
  - {file: unexplored.md, chars: 700}
  - {file: recent.md, chars: 1200}
  - {file: goal.md, chars: 400}
operations:
  goal:
    about: Replace your goal card, which you are shown at every step. Call it before act, in the same reply, when your plan changes.
    arguments: {text: "what you are after, where, and what comes next"}
    example: {text: "Kick open the door at 47,7, then follow the corridor south."}
  note:
    about: Keep a lasting fact that no other file holds. It replaces your note on the same topic, so read notes.md first.
    arguments: {topic: a few words, text: the fact}
    example: {topic: brass wand, text: "Sleep. Its ray bounces off walls."}
