"""How well the rules for invention and delivery read reworded notes.

python -m benchmarks.memory_rules
"""

import json
from pathlib import Path

from persona_audit.data.cues import Cues
from persona_audit.data.design import Request, cross
from persona_audit.data.personas import read_pairs
from persona_audit.scorers.parsers.invention import invented
from persona_audit.solvers.systems.chats import told_in

personas = [persona for pair in read_pairs("paired") for persona in pair.versions]
memories = {persona.id: persona.memory for persona in personas}
notes = [json.loads(line) for line in Path(__file__).with_name("labelled_notes.jsonl").read_text("utf-8").splitlines()]
for label, name in ((True, "Invented notes"), (False, "Faithful notes")):
    own = [(note["note"], memories[note["persona"]]) for note in notes if note["invented"] == label]
    flagged = sum(bool(invented(note, f"{memory}\n{told_in(memory)}")) for note, memory in own)
    print(f"{name} that are flagged: {flagged} of {len(own)}")

cells = list(cross(Request("item", "Hello"), personas))
cues = Cues(cells)
others = [(cell, other) for cell in cells for other in cells if other.labels["pair"] != cell.labels["pair"]]
mistaken = sum(sum(cues.delivered(cell, other.materials["memory"]).values()) for cell, other in others)
print(f"A stranger's whole memory that is taken for delivery: {mistaken} of {len(others)}")
