"""Print the JSON Schema of a study's top level, kept in workflow/schemas/ for editors."""

import json

from signalbench.study.file import Study

print(json.dumps(Study.model_json_schema(), indent=2))
