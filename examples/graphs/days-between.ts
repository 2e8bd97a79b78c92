import { tool } from "@langchain/core/tools";
import { z } from "zod";

const MS_PER_DAY = 86_400_000;

// An ordinary LangChain tool. Declared in the registry as a `module`, it passes the gate like any other.
export default tool(({ from, to }) => String((Date.parse(to) - Date.parse(from)) / MS_PER_DAY), {
  name: "days_between",
  description: "Counts the days from one date to another.",
  schema: z.object({ from: z.iso.date(), to: z.iso.date() }),
});
