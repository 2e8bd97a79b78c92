import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { JournalCheckpointer } from "../../src/langgraph/journal-checkpointer.ts";
import { JournalThreads, openThreadStore } from "../support/journal-threads.ts";

// The suite expects the test runner's globals.
Object.assign(globalThis, { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it });

let opened: Awaited<ReturnType<typeof openThreadStore>>;
beforeAll(async () => {
  opened = await openThreadStore();
  return opened.close;
});

const initializer = {
  checkpointerName: "JournalCheckpointer",
  createCheckpointer: () => new JournalCheckpointer(new JournalThreads(opened.store)),
};

validate(initializer);
// `validate` leaves these out.
deltaChannelHistoryTests(initializer);
