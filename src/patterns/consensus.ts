import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { parseExact, unmarkNumbers } from "../contract/exact-numbers.ts";
import { canonicalJson, type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
import { agentOf } from "../definitions/pinned.ts";
import { agentIn, governed, type NodeContext } from "../langgraph/agent-graph.ts";
import { Direct } from "../langgraph/direct.ts";
import { commonState, concludeWith } from "./common-state.ts";

/** Waiting runs find their recorded replies by a digest of this, so it must not change. */
const VOTE_SCHEMA: JsonObject = {
  type: "object",
  properties: { vote: {}, reason: { type: "string" } },
  required: ["vote"],
};

/** A null vote is an abstention. */
type Vote = { seat: number; voter: string; vote: Json; reason: string | null };
type Ballot = { votes: Vote[]; tally: Record<string, number> };

function optionOf(vote: Json): string {
  return typeof vote === "string" ? vote.trim() : unmarkNumbers(canonicalJson(vote));
}

/** Keeps the count as votes come in. A seat's later vote replaces its earlier one, and null starts a new ballot. */
function countVotes(ballot: Ballot, cast: Vote[] | null): Ballot {
  const bySeat = new Map(cast === null ? [] : [...ballot.votes, ...cast].map((vote) => [vote.seat, vote]));
  const votes = [...bySeat.values()].sort((a, b) => a.seat - b.seat);
  const counts = new Map<string, number>();
  for (const { vote } of votes) if (vote !== null) counts.set(optionOf(vote), (counts.get(optionOf(vote)) ?? 0) + 1);
  return { votes, tally: Object.fromEntries(counts) };
}

const ConsensusState = Annotation.Root({
  ...commonState,
  ballot: Annotation<Ballot, Vote[] | null>({ reducer: countVotes, default: () => ({ votes: [], tally: {} }) }),
});
type Consensus = typeof ConsensusState.State;

/** The input is JSON text, since `Send` reshapes any object that looks like one of LangGraph's own. */
type Seat = { seat: number; voter: string; input: string; history: BaseMessage[] };

function callVoters({ input, messages }: Consensus, config: RunnableConfig) {
  const { voters = [] } = agentIn(config).scope.definition;
  const question = { input: stringifyJson(input), history: messages.slice(0, -1) };
  return voters.map((voter, seat) => new Send("vote", { seat, voter, ...question }));
}

/** By the ballot's agent, so that its voters share one copy of a large input. */
const lastInputs = new WeakMap<object, { text: string; value: Json }>();

function sharedInput(scope: object, text: string): Json {
  const last = lastInputs.get(scope);
  const value = last?.text === text ? last.value : (parseExact(text) as Json);
  lastInputs.set(scope, { text, value });
  return value;
}

async function ask(
  { voter, input, history }: Seat,
  { scope, delegate }: NodeContext,
): Promise<Pick<Vote, "vote" | "reason">> {
  const definition = agentOf(scope.run.pinned, voter);
  const isPanel = definition.execution_pattern === "consensus" && definition.graph === undefined;
  const hasGraphFile = [...scope.run.pinned.agents.values()].some(({ graph }) => graph !== undefined);
  const answer = await delegate(voter, {
    // A graph file may edit its input, so it gets a copy of its own.
    input: hasGraphFile ? (parseExact(input) as Json) : sharedInput(scope, input),
    history,
    schemas: isPanel ? [] : [VOTE_SCHEMA],
  });
  const { vote = null, decision = null, reason } = answer as JsonObject;
  return { vote: isPanel ? decision : vote, reason: typeof reason === "string" ? reason : null };
}

const voteNode = governed(async (seat: Seat, context) => {
  const cast = await ask(seat, context).catch((error: unknown) => {
    if (!(error instanceof RunFailure)) throw error;
    context.scope.run.warn("voter_abstained", `voter ${seat.voter} abstains (${error.code}): ${error.message}`);
    return { vote: null, reason: `abstained: ${error.code}` };
  });
  return { ballot: [{ seat: seat.seat, voter: seat.voter, ...cast }] };
});

const tallyNode = governed(({ ballot: { votes, tally } }: Consensus, { scope }) => {
  const { voters = [], quorum = Math.floor(voters.length / 2) + 1 } = scope.definition;
  const [first, second] = Object.entries(tally).sort(([, a], [, b]) => b - a);
  if (!first || first[1] < quorum || first[1] === second?.[1]) {
    throw new RunFailure(
      "no_quorum",
      `No option alone has ${quorum} of ${voters.length} votes: ${stringifyJson(tally)}.`,
    );
  }
  const decision = votes.find(({ vote }) => vote !== null && optionOf(vote) === first[0])?.vote ?? null;
  return concludeWith({ decision, tally, votes: votes.map(({ voter, vote, reason }) => ({ voter, vote, reason })) });
});

export const consensus = {
  graph: new StateGraph(ConsensusState)
    .addNode("vote", voteNode)
    .addNode("tally", tallyNode)
    .addConditionalEdges(START, new Direct(callVoters), ["vote"])
    .addEdge("vote", "tally")
    .addEdge("tally", END)
    .compile(),
  newTurn: { ballot: null },
};
