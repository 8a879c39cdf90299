format: 1
about: Code keeps the ground explored, the openings not yet taken, and the doors and stairs.
files:
  map.md: {kind: table, about: doors and stairs by level and position, writers: [hook]}
  explored.md: {kind: table, about: ground with nothing unseen beside it, writers: [hook]}
  unexplored.md: {kind: table, about: ground that borders the unseen, writers: [hook]}
new_files: false
roles:
  plan: {operations: []}
pins:
  - {file: explored.md, chars: 6500}
  - {file: unexplored.md, chars: 1500}
  - {file: map.md, chars: 600}
