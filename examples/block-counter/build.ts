// Usage: node build/examples/block-counter/build.js [SOURCE.wat OUTPUT.wasm]
import { readFile, writeFile } from "node:fs/promises";
import { componentEmbed, componentNew, parse } from "@bytecodealliance/jco";

const projectRoot = new URL("../../../", import.meta.url);
const [
  source = new URL("examples/block-counter/counter.wat", projectRoot),
  output = new URL("counter.wasm", import.meta.url),
] = process.argv.slice(2);

const binary = await parse(await readFile(source, "utf8"));
const witSource = await readFile(new URL("wit/module.wit", projectRoot), "utf8");
await writeFile(output, await componentNew(await componentEmbed({ binary, witSource })));
