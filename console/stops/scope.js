/**
 * What a stop covers, as the object of a sentence.
 * @param {{ tool?: string | null, agent_id?: string | null }} stop
 */
export function scopeOf({ tool, agent_id: agent }) {
  if (tool) return agent ? `the tool ${tool} when the agent ${agent} calls it` : `the tool ${tool}`;
  return agent ? `the agent ${agent}` : "every agent and tool";
}
