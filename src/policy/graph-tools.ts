/** Whether a name is among an agent's `graph_tools`, in which `*` stands for any text. */
export function isGraphTool(patterns: readonly string[] | undefined, name: string): boolean {
  return (patterns ?? []).some((pattern) => {
    const [head = "", ...rest] = pattern.split("*");
    const tail = rest.pop();
    if (tail === undefined) return name === head;
    let at = name.startsWith(head) ? head.length : -1;
    for (const part of rest) at = at < 0 || !name.includes(part, at) ? -1 : name.indexOf(part, at) + part.length;
    return at >= 0 && name.slice(at).endsWith(tail);
  });
}
