import type { Approval, Escalation, Need, Vote } from "../contract/envelope.ts";
import { ANYONE, type Approvers } from "../definitions/rules.ts";

/** Who has to approve, and who else may in time. */
export type Needs = Pick<Approval, "needs" | "escalations">;
type Voter = Pick<Vote, "groups">;

export const ANYONE_NEED: Need = { approvers: ANYONE, group: null, quorum: 1 };

/** People's and groups' names compare without regard to case. */
export function foldName(name: string): string {
  return name.trim().normalize("NFC").toLowerCase();
}

export function isSameName(first: string | null | undefined, second: string | null | undefined): boolean {
  return typeof first === "string" && typeof second === "string" && foldName(first) === foldName(second);
}

/** Adds the named entries to the needs so far, each once. Their time to escalate runs from `now`. */
export function addNeeds(
  before: Needs,
  names: readonly string[],
  find: (name: string) => Approvers | undefined,
  now: number,
): Needs {
  const needOf = (approvers: string): Need => {
    if (approvers === ANYONE) return ANYONE_NEED;
    // An entry that has left the registry must not be met by just anyone, so it stands for a group of its name.
    const { group = null, quorum } = find(approvers) ?? { group: approvers, quorum: 1 };
    return { approvers, group, quorum };
  };
  const added = [...new Set(names)].filter((name) => !before.needs.some(({ approvers }) => approvers === name));
  const escalations: Escalation[] = [...(before.escalations ?? [])];
  for (const approvers of added) {
    const passed = new Set([approvers]);
    let at = now;
    for (let step = find(approvers)?.escalate; step && !passed.has(step.to); step = find(step.to)?.escalate) {
      passed.add(step.to);
      at += step.after_ms;
      escalations.push({ approvers, to: needOf(step.to), at: new Date(at).toISOString(), escalated: false });
    }
  }
  return {
    needs: [...before.needs, ...added.map(needOf)],
    escalations: escalations.length > 0 ? escalations : undefined,
  };
}

/** The entries that can meet a need now: its own, and those that it has escalated to. */
function waysToMeet(need: Need, { escalations = [] }: Needs): Need[] {
  return [
    need,
    ...escalations.filter(({ approvers, escalated }) => escalated && approvers === need.approvers).map(({ to }) => to),
  ];
}

/** The groups whose members can decide, or null if every approver can. */
export function groupsThatFit(all: Needs): string[] | null {
  const groups = all.needs.flatMap((need) => waysToMeet(need, all)).map(({ group }) => group);
  return groups.every((group) => group !== null) ? [...new Set(groups.map(foldName))] : null;
}

function fits({ groups }: Voter, { group }: Need): boolean {
  return group === null || groups.some((own) => isSameName(own, group));
}

export function fitsSomeNeed(voter: Voter, all: Needs): boolean {
  return all.needs.some((need) => waysToMeet(need, all).some((way) => fits(voter, way)));
}

/** Whether each seat can have a voter of its own. A voter gives up a seat for another that they fit, if that helps. */
function canFill(seats: readonly Need[], voters: readonly Voter[]): boolean {
  const taken = new Map<Voter, Need>();
  const fill = (seat: Need, tried: Set<Voter>): boolean =>
    voters.some((voter) => {
      if (tried.has(voter) || !fits(voter, seat)) return false;
      tried.add(voter);
      const held = taken.get(voter);
      if (held && !fill(held, tried)) return false;
      taken.set(voter, seat);
      return true;
    });
  return seats.every((seat) => fill(seat, new Set()));
}

/** Whether the voters, who are all different people, can be shared out so that every need is met. */
export function areNeedsMet(all: Needs, voters: readonly Voter[]): boolean {
  const meet = ([need, ...rest]: Need[], seats: Need[]): boolean =>
    !need ||
    waysToMeet(need, all).some((way) => {
      // Any vote meets `anyone` too, so that takes no seat.
      const more = way.approvers === ANYONE ? seats : [...seats, ...Array<Need>(way.quorum).fill(way)];
      return canFill(more, voters) && meet(rest, more);
    });
  return voters.length > 0 && meet(all.needs, []);
}

/** Whether it takes more than one unnamed approver, which is all that format 1 knows. */
export function needsNamedPeople({ needs }: Needs): boolean {
  return needs.some(({ approvers }) => approvers !== ANYONE);
}
