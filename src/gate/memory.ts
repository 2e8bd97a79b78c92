import { messageOf } from "../contract/errors.ts";
import { asText, type JsonObject, stringifyJson } from "../contract/json.ts";
import { DatabaseUnavailable } from "../store/database.ts";
import { MAX_BYTES_SEARCHED, MemoryStore } from "../store/memories.ts";
import type { Tool, ToolRequest, ToolShape } from "../tools/tool.ts";
import type { AgentScope } from "./governed-run.ts";

const NAMESPACE = ["memories"];
const MAX_TEXT_LENGTH = 4000;
const MAX_RECALLED = 10;

const REMEMBER: ToolShape = {
  description: "Store a fact for later conversations.",
  parameters: {
    type: "object",
    properties: {
      text: { type: "string", minLength: 1, maxLength: MAX_TEXT_LENGTH, description: "The fact, complete in itself." },
      key: { type: "string", minLength: 1, maxLength: 200, description: "Replaces the fact stored under this key." },
    },
    required: ["text"],
    additionalProperties: false,
  },
};

const RECALL: ToolShape = {
  description: "Look up facts stored in earlier conversations.",
  parameters: {
    type: "object",
    properties: {
      query: { type: "string", maxLength: 1000, description: "Words to look for. Without it, the latest." },
    },
    additionalProperties: false,
  },
};

/** The agent's long-term memory of the run's subject. */
export function memoryOf({ run, id }: AgentScope, call?: { onSearchCut(note: string): void }): MemoryStore {
  const { store, replicaId } = run.services;
  const { id: runId, tenant } = run.recorder.run;
  const { trust } = run.ledger;
  // A call in flight is recorded even after a halt, so what it has read must be too.
  const mayRecord = () => call !== undefined || !run.flow.isHalted;
  const owner = { tenant, agentId: id, subjectId: run.plan.subject_id ?? null };
  return new MemoryStore({
    database: store.database,
    codec: store.codec,
    owner,
    runId,
    mode: run.recorder.mode,
    fence: { replicaId },
    trust: {
      now: () => ({ tainted: trust.isTainted || trust.isTaintedByMemory, confidential: trust.hasReadConfidential }),
      onRead({ tainted, confidential }) {
        const isNews = (tainted && !trust.isTaintedByMemory) || (confidential && !trust.hasReadConfidential);
        if (isNews && mayRecord()) run.record("invocation.memory_read", { tainted, confidential });
      },
    },
    onSearchCut(memoriesRead) {
      call?.onSearchCut(`Only the latest ${memoriesRead} memories were searched.`);
      const bound = `the latest ${MAX_BYTES_SEARCHED / 1e6} MB of memories`;
      const hint = "Divide them by subject_id or by namespace.";
      if (mayRecord()) run.warn("memory_search_cut", `${id}: a search read only ${bound}. ${hint}`);
    },
  });
}

async function remember(scope: AgentScope, { callId, arguments: args }: ToolRequest): Promise<JsonObject> {
  const key = asText(args.key ?? callId);
  await memoryOf(scope).put(NAMESPACE, key, { text: scope.run.recorder.redactor.text(asText(args.text ?? "")) });
  return { remembered: key };
}

async function recall(scope: AgentScope, { arguments: args }: ToolRequest): Promise<JsonObject> {
  const query = asText(args.query ?? "").trim() || undefined;
  const cut: JsonObject = {};
  const memory = memoryOf(scope, { onSearchCut: (note) => Object.assign(cut, { note }) });
  const found = await memory.search(NAMESPACE, { query, limit: MAX_RECALLED });
  return { memories: found.filter(({ score }) => score !== 0).map(({ key, value }) => ({ key, ...value })), ...cut };
}

const TOOLS = new Map([
  ["remember", { shape: REMEMBER, use: remember }],
  ["recall", { shape: RECALL, use: recall }],
]);

export function memoryTool(scope: AgentScope, name: string): Tool | undefined {
  const tool = TOOLS.get(name);
  return (
    tool && {
      available: true,
      shape: () => tool.shape,
      run: (request) =>
        tool.use(scope, request).then(
          (result) => ({ status: "succeeded", text: stringifyJson(result) }),
          (error: unknown) => ({
            status: error instanceof DatabaseUnavailable ? "cut_off" : "failed",
            text: `Error: ${messageOf(error)}`,
          }),
        ),
    }
  );
}
