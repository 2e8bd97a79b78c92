/** @import { Approval, Identity, Need, Vote } from "../types.d.ts" */
import { listed } from "../ui/format.js";

// The service decides who may vote and when the votes are enough. These functions only explain that beforehand.

const ANYONE = "anyone";

/** @param {string} name */
const folded = (name) => name.trim().normalize("NFC").toLowerCase();

/** @param {string | null | undefined} first @param {string | null | undefined} second */
export const isSameName = (first, second) => Boolean(first && second && folded(first) === folded(second));

/** @param {string[]} groups @param {Need} need */
const fits = (groups, { group }) => group === null || groups.some((own) => isSameName(own, group));

/** @param {Approval} approval @param {Need} need */
const escalatedTo = ({ escalations = [] }, need) =>
  escalations.filter(({ approvers, escalated }) => escalated && approvers === need.approvers).map(({ to }) => to);

/** @param {Approval} approval */
const waysToMeet = (approval) => approval.needs.flatMap((need) => [need, ...escalatedTo(approval, need)]);

/** @param {Approval} approval */
export const groupsAsked = (approval) => [...new Set(waysToMeet(approval).flatMap(({ group }) => group ?? []))];

/** @param {Approval} approval @param {string[]} groups */
export const fitsSomeNeed = (approval, groups) => waysToMeet(approval).some((need) => fits(groups, need));

/** @param {Approval} approval */
export const needsNamedPeople = ({ needs }) => needs.some(({ approvers }) => approvers !== ANYONE);

/**
 * The caller's vote. A gateway has one only for the person that it last spoke for in this tab.
 * @param {Approval} approval @param {Identity} identity @param {{ reviewer?: string } | undefined} sent
 */
export function ownVote({ votes }, { key, gateway }, sent) {
  const person = gateway ? sent && (sent.reviewer ?? key) : key;
  return votes.find((vote) => isSameName(vote.person, person));
}

/** @param {Need} need @param {number} people */
export function peopleOf({ group }, people) {
  const noun = group === null ? "approver" : "member";
  return `${people} ${noun}${people === 1 ? "" : "s"}${group === null ? "" : ` of ${group}`}`;
}

/**
 * Shares the voters out so that as many as possible count, each for one need.
 * @param {Need[]} needs @param {Vote[]} votes
 */
function shareOut(needs, votes) {
  /** @type {Map<Vote, Need>} */
  const countsFor = new Map();
  /** @param {Need} need @param {Set<Vote>} tried @returns {boolean} */
  const fill = (need, tried) =>
    votes.some((vote) => {
      if (tried.has(vote) || !fits(vote.groups, need)) return false;
      tried.add(vote);
      const held = countsFor.get(vote);
      return (!held || fill(held, tried)) && countsFor.set(vote, need);
    });
  for (const need of needs) for (let seat = 0; seat < need.quorum; seat += 1) fill(need, new Set());
  return countsFor;
}

/**
 * Whose votes would be enough, in words.
 * @param {Approval} approval One that is pending.
 */
export function stillNeeded(approval) {
  const named = approval.needs.filter(({ approvers }) => approvers !== ANYONE);
  const countsFor = shareOut(named, approval.votes);
  const missing = named.flatMap((need) => {
    const free = approval.votes.filter((vote) => (countsFor.get(vote) ?? need) === need);
    const ways = [need, ...escalatedTo(approval, need)].map((way) => ({
      way,
      people: way.quorum - free.filter(({ groups }) => fits(groups, way)).length,
    }));
    return ways.every(({ people }) => people > 0)
      ? ways.map(({ way, people }) => peopleOf(way, people)).join(" or ")
      : [];
  });
  if (missing.length === 0) return approval.votes.length === 0 ? "1 approver" : "another vote";
  return missing.some((text) => text.includes(" or ")) ? missing.join("; and ") : listed(missing);
}
