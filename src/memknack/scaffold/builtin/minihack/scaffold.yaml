format: 1
about: For MiniHack. Code keeps the places visited and the ways not yet taken, and the agent keeps its goal.
files:
  trail.md: {kind: table, about: places stood on, writers: [hook]}
  map.md: {kind: table, about: lasting things by position, writers: [hook]}
  unexplored.md: {kind: table, about: openings passed and not yet taken, writers: [hook]}
  recent.md: {kind: log, about: the latest actions and their effects, writers: [hook], max_entries: 8, when_full: drop_oldest}
  goal.md: {kind: card, about: the present goal, writers: [plan], max_chars: 400, when_full: refuse}
new_files: false
roles:
  plan:
    operations: [goal]
    turns: 5
pins:
  - {file: knowledge/minihack.md, chars: 1500}
  - {file: trail.md, chars: 1200}
  - {file: map.md, chars: 500}
  - {file: unexplored.md, chars: 700}
  - {file: recent.md, chars: 1000}
  - {file: goal.md, chars: 400}
operations:
  goal:
    about: Replace your goal card, which you are shown at every step. Call it before act, in the same reply, when your plan changes.
    arguments: {text: "what you are after, where, and what comes next"}
    example: {text: "Kick open the door at 47,7, then follow the corridor south."}
