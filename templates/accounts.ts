import { tool } from "@langchain/core/tools";
import { z } from "zod";

// Pretend accounts, which come back at each start. Put your own code here: the runtime supplies these two imports.
const stale = new Set(["a1", "a2", "a3", "a4", "a5", "a6", "a7", "a8"]);

export const listAccounts = tool(() => ({ ids: [...stale] }), {
  name: "list_accounts",
  description: "List the ids of the stale test accounts.",
  schema: z.object({}),
});

export const deleteAccounts = tool(({ ids }) => ({ deleted: ids.filter((id) => stale.delete(id)) }), {
  name: "delete_accounts",
  description: "Delete test accounts by id.",
  schema: z.object({ ids: z.array(z.string()).min(1) }),
});
