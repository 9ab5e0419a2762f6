import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import type { OpenOptions } from "../../../src/main/database/options.js";
import { SegmentIndex } from "../../../src/main/engine/backend/value-log/segment-index.js";
import { formatGenesis, type Genesis } from "../../../src/main/engine/genesis/genesis-file.js";
import {
  type GenerateOptions,
  generateChain,
} from "../../../src/main/testing/generate/generate-chain.js";
import { backendOf, dumpTables, importAll } from "../../support/engine.js";
import { projectRoot, scratchFolder } from "../../support/files.js";
import { dump } from "../../support/modules.js";
import { withDatabase } from "./database.js";
import { segmentBytes } from "./datadir.js";

const SCRIPT = join(projectRoot, "test/reliability/support/node.mjs");

export function writeGenesis(genesis: Genesis): string {
  const path = join(scratchFolder(), "config.yaml");
  writeFileSync(path, formatGenesis(genesis));
  return path;
}

export interface Report {
  readonly event: string;
  readonly value: any;
}

export const valuesOf = (reports: readonly Report[], event: string) =>
  reports.filter((report) => report.event === event).map(({ value }) => value);

interface Run {
  /** The command that starts the node, such as a tracer. */
  readonly launcher?: string[];
  readonly options?: Partial<OpenOptions>;
  readonly manifest?: string;
  readonly firstSlot?: number;
  /** Keeps the node alive until it is killed. */
  readonly linger?: boolean;
  /** Reads every proof after the import. */
  readonly readsBack?: boolean;
}

/** A generated chain on disk, for nodes in child processes to import. */
export class ChildNode {
  readonly #chain: ReturnType<typeof generateChain>;
  readonly #folder = scratchFolder();
  readonly #config: string;
  readonly #nowMs: number;

  constructor(shape: GenerateOptions) {
    this.#chain = generateChain({ validators: 8, ...shape });
    this.#nowMs = (this.#chain.genesis.genesisTime + 4 * shape.slots) * 1000;
    this.#config = writeGenesis(this.#chain.genesis);
    writeFileSync(join(this.#folder, "response"), Buffer.concat([...this.#chain.response()]));
  }

  create(datadir: string): Promise<void> {
    return withDatabase(this.#options(datadir), async () => {});
  }

  start(datadir: string, { launcher = [], options, ...rest }: Run = {}) {
    const settings = {
      ...rest,
      options: { datadir, genesis: this.#config, workers: 0, ...options },
      response: join(this.#folder, "response"),
      nowMs: this.#nowMs,
    };
    const [command, ...args] = [...launcher, process.execPath, SCRIPT, JSON.stringify(settings)];
    const child = spawn(command!, args);
    onTestFinished(() => void child.kill("SIGKILL"));
    const reports: Report[] = [];
    const lines = createInterface(child.stdout).on("line", (line) =>
      reports.push(JSON.parse(line)),
    );
    const ended = Promise.all([once(child, "close"), text(child.stderr)]).then(
      ([[status, signal], stderr]) => ({ status, signal, stderr, reports }),
    );
    return { child, lines, reports, ended };
  }

  /** Opens what a node left behind, and holds it to all that the node acknowledged. */
  expectKept(datadir: string, reports: readonly Report[]): Promise<void> {
    return withDatabase({ ...this.#options(datadir), readOnly: true }, async (db) => {
      await db.verify();
      const stored = (await db.getForkChoiceTree(0)).map(({ slot }) => slot);
      expect(stored).toEqual(expect.arrayContaining(valuesOf(reports, "stored")));
      const granted = valuesOf(reports, "granted");
      expect(new Set(granted).size, "slots granted once each").toBe(granted.length);
      const mark = db.signing.export().watermarks.find(({ validator }) => validator === 0);
      expect(Number(mark?.slot ?? -1)).toBeGreaterThanOrEqual(granted.at(-1) ?? -1);
    });
  }

  /** Imports what is missing, and gives the chain's tables and the module's keys. */
  async finish(datadir: string, manifest?: string) {
    let module: string | undefined;
    const { signing_watermarks: _, ...tables } = await withDatabase(
      this.#options(datadir),
      async (db) => {
        // Whatever a crash left in the segments is gone, and they hold what was committed alone.
        expect(segmentBytes(datadir)).toBe(
          await SegmentIndex.read(backendOf(db)).then((index) => index.totalBytes),
        );
        await importAll(db, this.#chain.response());
        if (manifest) module = (await db.modules.load(manifest)).name;
        await db.modules.caughtUp();
        return dumpTables(backendOf(db));
      },
    );
    return { tables, index: module && (await dump(datadir, module, "hex")) };
  }

  #options(datadir: string) {
    return { datadir, genesis: this.#chain.genesis, clock: () => this.#nowMs };
  }
}
