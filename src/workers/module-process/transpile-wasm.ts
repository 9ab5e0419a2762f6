import { readFile } from "node:fs/promises";
import { hasCode, present } from "../../shared/errors.js";
import type { Manifest } from "../../shared/modules/messages.js";
import { withMemoryLimit } from "./wasm-memory-limit.js";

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
