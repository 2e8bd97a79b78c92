// Whatever is exported here is kept working in later releases.
export * from "./client/index.ts";
export type { DefaultGraphInput, GraphContext, GraphFactory, ToInput, ToOutput } from "./langgraph/graph-file.ts";
