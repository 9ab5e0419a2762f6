import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { componentEmbed, componentNew, parse } from "@bytecodealliance/jco";
import { describe, expect, it } from "vitest";
import { projectRoot, scratchFolder } from "../support/files.js";
import { dump } from "../support/modules.js";
import { slotsUpTo, startHost } from "./support.js";

const SOURCE = readFileSync(join(projectRoot, "examples/block-counter/counter.wat"), "utf8");
const LAST_WRITE = /\(call \$set .*\n/;

async function writeComponent(path: string, source: string, wit: string): Promise<void> {
  const witSource = readFileSync(join(projectRoot, "wit", wit), "utf8");
  const binary = await parse(source);
  writeFileSync(path, await componentNew(await componentEmbed({ binary, witSource })));
}

function writeManifest(folder: string, settings = ""): string {
  const manifest = join(folder, "a.toml");
  writeFileSync(manifest, `name = "a"\nentry = "a.wasm"\nmax_failures = 2\n${settings}`);
  return manifest;
}

/** Builds the example by its own script. */
function buildCounter(settings: string): string {
  const folder = scratchFolder();
  writeFileSync(join(folder, "a.wat"), SOURCE);
  const build = join(projectRoot, "build/examples/block-counter/build.js");
  execFileSync(process.execPath, [build, "a.wat", "a.wasm"], { cwd: folder });
  return writeManifest(folder, settings);
}

/** Builds the example, with `fault` run after its write for the block at slot 3. */
async function buildFaultyCounter(fault: string, settings: string): Promise<string> {
  const folder = scratchFolder();
  const faulty = `(if (i64.eq (local.get $slot) (i64.const 3)) (then ${fault}))`;
  const source = SOURCE.replace(LAST_WRITE, (write) => write + faulty);
  await writeComponent(join(folder, "a.wasm"), source, "module.wit");
  return writeManifest(folder, settings);
}

describe("a WebAssembly component", () => {
  it("follows the chain through a reorg", async () => {
    const { host, feed, datadir } = startHost();
    const blocks = feed.extend(slotsUpTo(300));
    await host.load(buildCounter("[config]\na = 1\nb = { c = [2] }"));
    await host.caughtUp();
    feed.extend([400], blocks[253]);
    feed.set({ finalized: blocks[0] });
    await host.caughtUp();
    expect(await dump(datadir, "a", "hex")).toEqual({ blocks: "ff00000000000000" });
  });

  const setEmptyKey = `(call $set ${"(i32.const 0)".repeat(4)} (i32.const 16))`;
  const grow64Mb =
    "(if (i32.lt_s (memory.grow (i32.const 1024)) (i32.const 0)) (then unreachable))";
  it.each([
    ["a trap", "unreachable", "", "wasm trap"],
    ["an error result", setEmptyKey, "", "not 0 (store, invalid-input, code 2)"],
    ["a time-out", "(loop $spin (br $spin))", "call_timeout_ms = 1500", "timed out"],
    ["its memory limit", grow64Mb, "max_memory_mb = 64", "wasm trap"],
  ])(
    "loses the writes of a call that meets %s",
    { tags: "long" },
    async (_, fault, settings, cause) => {
      const { host, feed, datadir } = startHost();
      feed.extend([1, 2, 3]);
      await host.load(await buildFaultyCounter(fault, settings));
      await expect(host.caughtUp()).rejects.toThrow(cause);
      expect(await dump(datadir, "a", "hex")).toEqual({ blocks: "0200000000000000" });
    },
  );

  it("of version 0.2.0 gets checkpoints, the chain and pages of keys", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir } = startHost();
    const folder = scratchFolder();
    const source = readFileSync(join(projectRoot, "test/modules/chain-reader.wat"), "utf8");
    await writeComponent(join(folder, "a.wasm"), source, "0.2.0/module.wit");
    writeFileSync(
      join(folder, "a.toml"),
      'name = "a"\nentry = "a.wasm"\nreverts = "automatic"\nmax_failures = 1',
    );
    const [first] = feed.extend([5, 6]);
    await host.load(join(folder, "a.toml"));
    await host.caughtUp();
    const [head] = feed.extend([9], first);
    await host.caughtUp();
    expect(await dump(datadir, "a", "hex")).toEqual({
      g: "d204000000000000",
      j: "0500000000000000",
      p: Buffer.from("j").toString("hex"),
      s: head!.root.slice(2),
      v: "02000000",
    });
  });

  it("is parked if the file is no component", { tags: "long" }, async () => {
    const { host } = startHost();
    const manifest = writeManifest(scratchFolder());
    writeFileSync(manifest.replace(/toml$/, "wasm"), "garbage");
    await host.load(manifest);
    await expect(host.caughtUp()).rejects.toThrow("loading failed");
  });
});
