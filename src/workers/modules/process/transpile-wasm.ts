import { readFile } from "node:fs/promises";
import { MIB } from "../../../shared/constants.js";
import { hasCode, present } from "../../../shared/errors.js";
import type { Manifest } from "../../../shared/modules/messages.js";
import { encodeVarint } from "../../../shared/wire/varint.js";

// Node's type declarations leave this global out.
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<unknown> };

async function importJco(): Promise<typeof import("@bytecodealliance/jco")> {
  try {
    return await import("@bytecodealliance/jco");
  } catch (error) {
    if (!hasCode(error, "ERR_MODULE_NOT_FOUND")) throw error;
    throw new Error("a WebAssembly module needs jco: npm install @bytecodealliance/jco");
  }
}

/** Transpiles a component in memory and returns its exports. It gets `imports` and nothing else. */
export async function instantiateComponent(
  { entry, maxMemoryMb }: Manifest,
  imports: Record<string, object>,
): Promise<unknown> {
  const jco = await importJco();
  const transpiled = await jco.transpile(await readFile(entry), {
    name: "guest",
    instantiation: "async",
    noTypescript: true,
    wasiShim: false,
  });
  const unknown = transpiled.imports.filter((name) => !Object.hasOwn(imports, name));
  if (unknown.length > 0)
    throw new Error(`${entry} imports ${unknown.join(", ")}, which the host does not provide`);
  const file = (name: string): Uint8Array => present(transpiled.files[name], name);
  const source = Buffer.from(file("guest.js")).toString("base64");
  const bindings = await import(`data:text/javascript;base64,${source}`);
  const compile = (name: string): Promise<unknown> =>
    WebAssembly.compile(withMemoryLimit(file(name), maxMemoryMb));
  return bindings.instantiate(compile, imports);
}

const PREAMBLE_BYTES = 8;
const MEMORY_SECTION = 5;
const PAGE_BYTES = 2 ** 16;
const MAX_PAGES = 2 ** 16;
const HAS_MAXIMUM = 1;

/** Sets a maximum on each memory of a core module, since V8's limit covers only JavaScript's heap. */
function withMemoryLimit(core: Uint8Array, maxMemoryMb: number): Uint8Array {
  const limitPages = Math.min(MAX_PAGES, (maxMemoryMb * MIB) / PAGE_BYTES);
  let at = PREAMBLE_BYTES;
  const readNumber = (): number => {
    const byte = core[at++] ?? 0;
    return byte < 0x80 ? byte : (byte & 0x7f) + 0x80 * readNumber();
  };
  const readLimitedMemory = (): number[] => {
    const flags = readNumber();
    const minimum = readNumber();
    const maximum = Math.min(limitPages, flags & HAS_MAXIMUM ? readNumber() : limitPages);
    if (minimum > maximum) throw new Error("its initial memory is larger than max_memory_mb");
    return [flags | HAS_MAXIMUM, ...encodeVarint(minimum), ...encodeVarint(maximum)];
  };
  while (at < core.length) {
    const start = at;
    const section = readNumber();
    const sectionBytes = readNumber();
    if (section === MEMORY_SECTION) {
      const memories = Array.from({ length: readNumber() }, readLimitedMemory);
      const content = [...encodeVarint(memories.length), ...memories.flat()];
      const limited = Uint8Array.from([section, ...encodeVarint(content.length), ...content]);
      return Buffer.concat([core.subarray(0, start), limited, core.subarray(at)]);
    }
    at += sectionBytes;
  }
  return core;
}
