import { messageOf } from "../contract/errors.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import { calculate } from "./arithmetic.ts";
import { cutAt, failed, succeeded } from "./outcome.ts";
import { shapeOf, textParameter } from "./shape.ts";
import type { Tool } from "./tool.ts";

export function calculatorTool(definition: ToolOfKind<"calculator">): Tool {
  const shape = shapeOf(definition, {
    description: "Works out an arithmetic expression.",
    parameters: textParameter("expression", "Numbers, parentheses and + - * / ^ % (remainder), such as (2+3)*4.5"),
  });
  return {
    available: true,
    shape: () => shape,
    async run(request) {
      const { expression } = { ...request.arguments, ...request.fixed };
      if (typeof expression !== "string") return failed('The calculator needs the argument "expression", as a string.');
      try {
        return succeeded(cutAt(calculate(expression), definition.max_result_bytes));
      } catch (error) {
        return failed(messageOf(error));
      }
    },
  };
}
