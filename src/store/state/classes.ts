import { Document } from "@langchain/core/documents";
import {
  AIMessage,
  AIMessageChunk,
  BaseMessage,
  ChatMessage,
  ChatMessageChunk,
  FunctionMessage,
  FunctionMessageChunk,
  HumanMessage,
  HumanMessageChunk,
  RemoveMessage,
  SystemMessage,
  SystemMessageChunk,
  ToolMessage,
  ToolMessageChunk,
} from "@langchain/core/messages";
import { Command, Overwrite, Send } from "@langchain/langgraph";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { setOwn, unknownToThisRelease } from "./format.ts";

type Fields = Record<string, unknown>;

export interface KnownClass {
  /** The code is part of the stored format, and must not change. */
  code: string;
  name: string;
  /** Tells the library's class from another of the same name. */
  isGenuine(instance: object): boolean;
  /** Fields are set after construction, since these constructors rewrite what they are given, some of it by shape. */
  blank(): object;
  defaults: Fields;
}

function known(code: string, name: string, blank: () => object, isGenuine: KnownClass["isGenuine"]): KnownClass {
  return { code, name, blank, isGenuine, defaults: blank() as Fields };
}

function message(code: string, Class: new (fields: never) => object): KnownClass {
  const blank = () => new Class({ content: [] } as never);
  return known(code, Class.name, blank, (instance) => BaseMessage.isInstance(instance));
}

function graphObject(code: string, name: string, blank: () => object): KnownClass {
  return known(code, name, blank, (instance) => (instance as Fields).lg_name === name);
}

const KNOWN_CLASSES = [
  message("h", HumanMessage),
  message("a", AIMessage),
  message("s", SystemMessage),
  message("t", ToolMessage),
  message("f", FunctionMessage),
  message("c", ChatMessage),
  message("r", RemoveMessage),
  message("H", HumanMessageChunk),
  message("A", AIMessageChunk),
  message("S", SystemMessageChunk),
  message("T", ToolMessageChunk),
  message("F", FunctionMessageChunk),
  message("C", ChatMessageChunk),
  known(
    "doc",
    "Document",
    () => new Document({ pageContent: "" }),
    (instance) => "pageContent" in instance,
  ),
  graphObject("send", "Send", () => new Send("", undefined)),
  graphObject("cmd", "Command", () => new Command({})),
  graphObject("over", "Overwrite", () => new Overwrite(undefined)),
  graphObject("snap", "DeltaSnapshot", () => new DeltaSnapshot(undefined)),
];
const BY_CODE = new Map(KNOWN_CLASSES.map((each) => [each.code, each]));
const BY_NAME = new Map(KNOWN_CLASSES.map((each) => [each.name, each]));

export function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** A class is known by the names on its prototype chain, since a graph file may bring its own copy of a library. */
export function knownClassOf(instance: object): KnownClass | undefined {
  for (let prototype = Object.getPrototypeOf(instance); prototype; prototype = Object.getPrototypeOf(prototype)) {
    const found = BY_NAME.get(prototype.constructor?.name);
    if (found?.isGenuine(instance)) return found;
  }
  return undefined;
}

/** LangChain's own notes on an instance only repeat its fields and its class. */
export function isBookkeeping(key: string): boolean {
  return key === "lc_kwargs" || key === "lc_namespace";
}

/** Gives the fields in which an instance differs from a blank one. */
export function fieldsOf(instance: object, { defaults }: KnownClass): Fields {
  const fields: Fields = {};
  for (const key of Object.keys(instance)) {
    const value = (instance as Fields)[key];
    if (!isBookkeeping(key) && !(Object.hasOwn(defaults, key) && isDefault(value, defaults[key]))) {
      setOwn(fields, key, value);
    }
  }
  return fields;
}

/** Every default is a primitive, `[]` or `{}`. */
function isDefault(value: unknown, byDefault: unknown): boolean {
  if (typeof value !== "object" || value === null || typeof byDefault !== "object") return value === byDefault;
  if (Array.isArray(byDefault)) return Array.isArray(value) && value.length === 0;
  return isPlainObject(value) && Object.keys(value).length === 0;
}

export function instanceOf(code: string, fields: Fields): object {
  const instance = BY_CODE.get(code)?.blank();
  if (!instance) throw unknownToThisRelease(`the class ${JSON.stringify(code)}`);
  // A message's `toJSON` shows only the fields that are named here.
  const constructorArguments = (instance as { lc_kwargs?: Fields }).lc_kwargs;
  for (const key of Object.keys(fields)) {
    setOwn(instance, key, fields[key]);
    if (constructorArguments) setOwn(constructorArguments, key, fields[key]);
  }
  return instance;
}
