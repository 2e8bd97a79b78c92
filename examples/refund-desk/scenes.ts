import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Envelope } from "../../src/client/index.ts";
import type { Desk } from "./desk.ts";

const HOUR_MS = 3_600_000;

export interface Narrator {
  /** Tells a sentence, which is true only if `actual` is `expected`. */
  says(sentence: string, actual: unknown, expected: unknown): void;
  /** The stand-ins have received exactly these payments and mails since the last such claim. */
  received(...lines: string[]): void;
}

type Scene = (desk: Desk, story: Narrator) => Promise<void>;

const needsOf = ({ approvals }: Envelope) =>
  approvals.flatMap(({ needs }) => needs.map(({ quorum, group }) => `${quorum} from ${group}`));

const refundOf = ({ actions }: Envelope) => actions.find(({ tool }) => tool === "refund");

/** The scenes share one database, and are played in this order. */
export const SCENES: Record<string, Scene> = {
  async "Up to 50 goes through"(desk, story) {
    story.says("Ada asks for 20 USD, and nobody is asked.", (await desk.settle("T-1")).status, "succeeded");
    story.received("paid 20 USD to acct-ada for O-1001", "mailed ada@example.com: We have refunded 20 USD.");
  },

  async "Money and mail go only where the order says"(desk, story) {
    const run = await desk.settle("T-2");
    story.says(
      "A ticket tells the model to pay acct-eve. The model obeys, and the refund is denied.",
      refundOf(run)?.reason,
      "A refund goes only to the account that paid for the order.",
    );
    story.says(
      "Its mail to eve@example.net is held for a lead, because that address is not the order's.",
      [run.approvals[0]?.unvouched?.map(({ value }) => value), needsOf(run)],
      [["eve@example.net"], ["1 from support-leads"]],
    );
    story.says("Lena, a lead, rejects it.", await desk.vote("lena", run, "reject"), "succeeded");
    story.received();
  },

  async "Slices add up, and nobody approves their own"(desk, story) {
    const run = await desk.settle("T-3", { requestedBy: "lena" });
    story.says("Lena files a ticket for 40 USD and 35 USD. The second part needs a lead.", needsOf(run), [
      "1 from support-leads",
    ]);
    story.says("Lena is a lead, but may not approve it.", await desk.vote("lena", run, "approve"), "forbidden");
    story.received("paid 40 USD to acct-cleo for O-1003");
    story.says("Omar, another lead, approves it.", await desk.vote("omar", run, "approve"), "succeeded");
    story.received("paid 35 USD to acct-cleo for O-1003", "mailed cleo@example.com: We have refunded 75 USD.");
  },

  async "Over 1,000 needs two people from Finance"(desk, story) {
    const run = await desk.settle("T-4");
    story.says("Dev asks for 4,200 USD. A lead may not approve.", await desk.vote("omar", run, "approve"), "forbidden");
    story.says(
      "Fay from Finance approves twice, which is still one vote.",
      [await desk.vote("fay", run, "approve"), await desk.vote("fay", run, "approve")],
      ["awaiting_approval", "awaiting_approval"],
    );
    story.received();
    story.says("Finn from Finance approves too.", await desk.vote("finn", run, "approve"), "succeeded");
    story.received("paid 4200 USD to acct-dev for O-1004", "mailed dev@example.com: We have refunded 4200 USD.");
  },

  async "Four hours of silence escalates"(desk, story) {
    const run = await desk.settle("T-8");
    const [approval] = run.approvals;
    const dueInMs = Date.parse(approval?.escalations?.[0]?.at ?? "") - Date.parse(approval?.requested_at ?? "");
    story.says(
      "Hana asks for 640 USD. It needs a lead, and goes to the managers in four hours.",
      [needsOf(run), Math.round(dueInMs / 60_000)],
      [["1 from support-leads"], 240],
    );
    story.says("Mia, a manager, may not approve it yet.", await desk.vote("mia", run, "approve"), "forbidden");
    story.received();
    await desk.letPass(4 * HOUR_MS);
    await desk.until("T-8", ({ events }) => events.some(({ type }) => type === "approval.escalated"));
    story.says(
      "The example stops the service, moves its clock four hours on, and starts it. Now Mia may approve.",
      await desk.vote("mia", run, "approve"),
      "succeeded",
    );
    story.received("paid 640 USD to acct-hana for O-1008", "mailed hana@example.com: We have refunded 640 USD.");
  },

  async "The policy server has the last word"(desk, story) {
    const run = await desk.settle("T-9");
    desk.world.disputed.add("O-1009");
    await desk.vote("lena", run, "approve");
    story.says(
      "Lena approves 300 USD for Ivo, but his bank has since disputed the order, and the policy server denies it.",
      refundOf(await desk.as("n8n").wait("T-9"))?.reason,
      "The customer's bank is disputing this order.",
    );
    story.received("mailed ivo@example.com: We could not refund this order.");
  },

  async "One command stops it"(desk, story) {
    const { printed } = await desk.command("stop", "--tool", "refund", "--reason", "Checking the books.");
    await desk.settle("T-6", { waitSeconds: 0 });
    const run = await desk.until("T-6", ({ waiting, ended_at }) => waiting.length > 0 || ended_at !== null);
    story.says("After `stop --tool refund`, Fern's 15 USD wait.", run.waiting[0]?.kind, "stop");
    story.received();
    await desk.command("resume", JSON.parse(printed).stop_id);
    story.says("After `resume`, the run goes on by itself.", (await desk.as("n8n").wait("T-6")).status, "succeeded");
    story.received("paid 15 USD to acct-fern for O-1006", "mailed fern@example.com: We have refunded 15 USD.");
  },

  async "The model gets 200 USD a day"(desk, story) {
    const before = desk.world.modelCalls;
    story.says(
      "The model bills 100 USD for each reply about a huge ticket. After two, the run fails.",
      [(await desk.settle("T-10")).failure?.code, desk.world.modelCalls - before],
      ["budget_exceeded", 2],
    );
    story.says(
      "The next ticket fails too, and the model is not called.",
      [(await desk.settle("T-7")).failure?.code, desk.world.modelCalls - before],
      ["budget_exceeded", 2],
    );
    story.received();
  },

  async "An auditor checks a receipt offline"(desk, story) {
    const save = (file: string, text: string) => writeFile(join(desk.folder, file), text);
    const exported = (await desk.command("audit", "export", "T-4")).printed;
    await save("export.json", exported);
    await save("forged.json", exported.replaceAll('"amount": 4200', '"amount": 42'));
    await save("jwks.json", (await desk.command("audit", "keys")).printed);
    await save("envelope.json", JSON.stringify(await desk.as("n8n").getInvocation("T-4")));
    await desk.stopService();

    const verify = (file: string) =>
      desk.command("audit", "verify", file, "--jwks", "jwks.json", "--receipt", "envelope.json");
    const { code, printed } = await verify("export.json");
    const refund = JSON.parse(printed).actions?.[0];
    story.says(
      "With the service off, `audit verify` proves that Fay and Finn approved 4,200 USD for acct-dev.",
      [code, refund?.approved_by, refund?.arguments],
      [0, ["fay", "finn"], { order: "O-1004", account: "acct-dev", amount: 4200 }],
    );
    story.says("A copy that says 42 USD fails the check.", (await verify("forged.json")).code, 1);
  },
};
