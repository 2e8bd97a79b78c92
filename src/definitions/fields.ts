import { z } from "zod";
import { LOCALITIES } from "../contract/vocabulary.ts";

export const name = z.string().min(1);
export const positive = z.number().int().positive();
export const locality = z.enum(LOCALITIES).default("external");
export const headers = z.record(z.string(), z.string()).default({});
/** An empty URL means that the model or tool is defined but unavailable. */
export const url = z.string();
