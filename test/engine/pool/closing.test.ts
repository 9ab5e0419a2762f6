import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Piscina } from "piscina";
import { expect, test, vi } from "vitest";
import { genesisAnchor } from "../../../src/main/engine/genesis/anchor.js";
import { ThreadGroup } from "../../../src/main/engine/pool/thread-group.js";
import { Thread } from "../../../src/shared/threads/thread.js";
import { open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { genesis } from "../../support/test-node.js";

// On Node 24, ending a thread that is still loading can abort the process.
test("closing right after opening ends no worker before each has answered", async () => {
  const answered: number[] = [];
  const { destroy } = Piscina.prototype;
  const spy = vi.spyOn(Piscina.prototype, "destroy").mockImplementation(function (this: Piscina) {
    answered.push(this.idleThreads);
    return destroy.call(this);
  });
  await (await open({ genesis, workers: 4 })).close();
  spy.mockRestore();
  expect(answered).toEqual([4]);
});

test("a lone verifier thread is not ended while it loads", async () => {
  const [verifier, marker] = ["verifier.mjs", "loaded"].map((name) => join(scratchFolder(), name));
  writeFileSync(
    verifier,
    `import { writeFileSync } from "node:fs";
    await new Promise((resolve) => setTimeout(resolve, 200));
    writeFileSync(${JSON.stringify(marker)}, "");
    export const verify = () => true;`,
  );
  const setup = {
    constants: genesisAnchor(genesis).constants,
    verifierUrl: pathToFileURL(verifier).href,
  };
  const group = new ThreadGroup({ setup, threads: 1, tasksPerThread: 1, taskTimeoutMs: 60_000 });
  const starting = group.run({ kind: "start", input: null }).catch(() => {});
  await Promise.all([group.close(), starting]);
  expect(existsSync(marker)).toBe(true);
});

test("a thread that is ended at once has loaded first", async () => {
  const thread = new Thread("module-store");
  const messages: unknown[] = [];
  thread.worker.on("message", (message) => messages.push(message));
  await thread.end();
  expect(messages).toEqual(["loaded"]);
});
