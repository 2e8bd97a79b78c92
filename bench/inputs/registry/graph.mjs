import { createAgent } from "langchain";
import { z } from "zod";

export default ({ model, tools }) => createAgent({ model, tools, stateSchema: z.object({ input: z.unknown() }) });
