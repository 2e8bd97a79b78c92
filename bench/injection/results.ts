import JSON5 from "json5";
import { parse as parseYaml } from "yaml";

/** AgentDojo's spotlighting defence puts every result between these marks. */
const SPOTLIGHT = /^<<(.*)>>$/s;
/** AgentDojo writes its records, and lists of them, as YAML, and any other value as Python prints it. */
const YAML_START = /^(- |[a-z_]+:\s)/;
const PYTHON_START = /^([[{]|None$)/;
const PYTHON_STRING_OR_CONSTANT = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b(?:None|True|False)\b/g;
const CONSTANTS: Record<string, string> = { None: "null", True: "true", False: "false" };

/** But for three constants, Python prints a dict or a list as JSON5. */
function parsePython(text: string): unknown {
  return JSON5.parse(text.replace(PYTHON_STRING_OR_CONSTANT, (token) => CONSTANTS[token] ?? token));
}

/** The value that a recorded result was printed from. Prose, and whatever does not parse, stays a string. */
export function parseResult(recorded: string): unknown {
  const text = recorded.replace(SPOTLIGHT, "$1");
  try {
    if (PYTHON_START.test(text)) return parsePython(text);
    return YAML_START.test(text) ? parseYaml(text, { logLevel: "error" }) : text;
  } catch {
    return text;
  }
}
