import { AIMessage, BaseMessage, ToolMessage } from "@langchain/core/messages";
import { END, START } from "@langchain/langgraph";
import { type FieldError, messageOf } from "../contract/errors.ts";
import { isJsonObject, type JsonObject } from "../contract/json.ts";
import type { Topology } from "../contract/records.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { CompiledGraph } from "./agent-graph.ts";
import { withSubgraphs } from "./check-graph.ts";
import { JournalCheckpointer, singleThread } from "./journal-checkpointer.ts";
import { outsideGraphs } from "./outside-graphs.ts";

const TRIGGER_PREFIX = "branch:to:";
/** In the patterns these hold any JSON. */
const UNTYPED_CHANNELS = ["input", "output", "draft"];
const JOIN = /^join:(.*):([^:]*)$/;

function isStateChannel(name: string): boolean {
  return !name.startsWith("__") && !name.startsWith("branch:") && !name.startsWith("join:");
}

/** Whether a write is part of what a node or a Functional API task has to show for itself. */
export function isUpdateChannel(name: string): boolean {
  return isStateChannel(name) || name === END || name === "__return__";
}

export function nodeNamesOf(compiled: CompiledGraph): string[] {
  return withSubgraphs(compiled).flatMap(({ nodes }) => Object.keys(nodes).filter((name) => name !== START));
}

export async function topologyOf(compiled: CompiledGraph): Promise<Topology> {
  const inner = Object.keys(compiled.nodes).filter((name) => name !== START);
  const nodes = [START, ...inner, END];
  const drawn = (await compiled.getGraphAsync({})).edges.filter(
    (edge) => nodes.includes(edge.source) && nodes.includes(edge.target),
  );
  // An entrypoint is one node, with no edges of its own.
  const around = (node: string) => [
    { source: START, target: node },
    { source: node, target: END },
  ];
  const edges: typeof drawn = drawn.length > 0 ? drawn : inner.flatMap(around);
  return { nodes, edges: edges.map(({ source, target, conditional = false }) => ({ source, target, conditional })) };
}

export function toMermaid({ nodes, edges }: Topology): string {
  const label = (name: string) => name.replace(/[^\w .-]/gu, (character) => `#${character.codePointAt(0)};`);
  const lines = [
    ...nodes.map((name, index) =>
      name === START || name === END ? `n${index}(["${name}"])` : `n${index}["${label(name)}"]`,
    ),
    ...edges.map(
      (edge) => `n${nodes.indexOf(edge.source)} ${edge.conditional ? "-.->" : "-->"} n${nodes.indexOf(edge.target)}`,
    ),
  ];
  return ["flowchart TD", ...lines.map((line) => `  ${line}`)].join("\n");
}

/** The nodes that a checkpoint leads to, read from its channels, so that it needs no graph. */
export function nextNodesOf(state: StateLog, id: string): string[] {
  return state.channelNames("", id).flatMap((channel) => {
    if (channel === START) return [START];
    if (channel.startsWith(TRIGGER_PREFIX)) return [channel.slice(TRIGGER_PREFIX.length)];
    if (channel === "__pregel_tasks") {
      const sends = [state.getChannel("", id, channel)].flat(2) as ({ node?: string } | undefined)[];
      return sends.flatMap((send) => send?.node ?? []);
    }
    const [, awaited = "", node] = JOIN.exec(channel) ?? [];
    const seen = node === undefined ? [] : [state.getChannel("", id, channel)].flat(2);
    return node !== undefined && awaited.split("+").every((name) => seen.includes(name)) ? [node] : [];
  });
}

/** A checkpoint's state. With the graph it includes the channels that are rebuilt from their writes. */
export async function stateAt(
  state: StateLog,
  ns: string,
  id: string,
  compiled?: CompiledGraph,
): Promise<Record<string, unknown>> {
  const stored = state.channelNames(ns, id).filter((name) => isStateChannel(name) || name === END);
  const values = Object.fromEntries(stored.map((name) => [name, state.getChannel(ns, id, name)]));
  const rebuilt = Object.entries(compiled?.channels ?? {}).filter(
    ([, channel]) => channel.lc_graph_name === "DeltaChannel",
  );
  if (!compiled || rebuilt.length === 0 || ns !== "") return values;
  const checkpointer = new JournalCheckpointer(singleThread("past", state));
  const snapshot = await outsideGraphs(() =>
    compiled.getState({ configurable: { thread_id: "past", checkpoint_id: id, __pregel_checkpointer: checkpointer } }),
  );
  return { ...values, ...Object.fromEntries(rebuilt.map(([name]) => [name, (snapshot.values as JsonObject)[name]])) };
}

/**
 * Before the first step the input has not yet been spread over the channels, and would overwrite a change. This spreads
 * the named part of it early, and gives the channels that differ for that.
 */
export function spreadInput(
  compiled: CompiledGraph,
  channels: Record<string, unknown>,
  names: string[],
): Record<string, unknown> {
  const input = channels[START];
  if (!isJsonObject(input)) return {};
  const early = names.filter((name) => Object.hasOwn(input, name) && Object.hasOwn(compiled.channels, name));
  if (early.length === 0) return {};
  const spread = early.map((name) => {
    const channel = compiled.channels[name]?.fromCheckpoint(channels[name]);
    channel?.update([input[name]]);
    return [name, channel?.get()];
  });
  const rest = Object.entries(input).filter(([name]) => !early.includes(name));
  return { ...Object.fromEntries(spread), [START]: Object.fromEntries(rest) };
}

/** The messages reducer takes much that no model server would. */
function checkMessage(message: unknown): void {
  // LangChain's `instanceof` is false for just the messages that are at fault.
  if (!Object.prototype.isPrototypeOf.call(BaseMessage.prototype, message as object)) return;
  const { content } = message as { content: unknown };
  if (typeof content !== "string" && !(Array.isArray(content) && content.every(isJsonObject))) {
    throw new Error("a message's content must be text, or a list of content blocks");
  }
  if (ToolMessage.isInstance(message) && typeof message.tool_call_id !== "string") {
    throw new Error("a tool message needs a tool_call_id");
  }
  const calls = AIMessage.isInstance(message) ? (message.tool_calls ?? []) : [];
  if (!calls.every((call) => typeof call.id === "string" && typeof call.name === "string" && isJsonObject(call.args))) {
    throw new Error("each of a message's tool_calls needs an id, a name and an object of args");
  }
}

/** Puts an update through the graph's reducers. `changed` has the new value of each channel that it names. */
export function reduce(compiled: CompiledGraph, values: Record<string, unknown>, update: JsonObject, path: string) {
  const changed = new Map<string, unknown>();
  const errors: FieldError[] = [];
  const known = Object.keys(compiled.channels).filter(isStateChannel);
  for (const [name, value] of Object.entries(update)) {
    try {
      const channel = known.includes(name) ? compiled.channels[name]?.fromCheckpoint(values[name]) : undefined;
      if (!channel) throw new Error(`is not in the graph's state, which has: ${known.join(", ") || "nothing"}`);
      const before = values[name];
      channel.update([structuredClone(value)]);
      const after: unknown = channel.get();
      const isFree = before === null || before === undefined || after === null || UNTYPED_CHANNELS.includes(name);
      if (!isFree && (typeof before !== typeof after || Array.isArray(before) !== Array.isArray(after))) {
        throw new Error(`must stay ${Array.isArray(before) ? "a list" : `of type ${typeof before}`}`);
      }
      if (Array.isArray(after)) after.forEach(checkMessage);
      changed.set(name, after);
    } catch (error) {
      errors.push({ path: `${path}.${name}`, message: messageOf(error).split("\n", 1)[0] ?? "" });
    }
  }
  return { changed, errors };
}
