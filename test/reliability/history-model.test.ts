// One long-lived database against three sets: the blocks that it should hold, the proofs and the states.
import { join } from "node:path";
import { expect } from "vitest";
import {
  type BlockRef,
  type Database,
  encodeBlocksByRangeRequest,
  type OpenOptions,
  type Root,
} from "../../src/index.js";
import type { BuiltBlock } from "../../src/main/testing/generate/block-builder.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { smallChain, withoutProof } from "../support/chains.js";
import { collect, importAll, openUnmanaged, responseOf } from "../support/engine.js";
import { copyOfFolder, scratchFolder, sha256 } from "../support/files.js";
import { chance, check, pick } from "./support/cases.js";
import { SparseChain } from "./support/sparse-chain.js";

type Keep = number | "all";

const DAY = 21_600;
const STEPS = 45;
const { genesis } = smallChain({ slots: 1 });
const slotsOf = (keep: Keep) => (keep === "all" ? Number.POSITIVE_INFINITY : keep);
const digests = (payloads: { ssz: Uint8Array }[]) => payloads.map(({ ssz }) => sha256(ssz));
const digestsIn = (response: Buffer) =>
  digests([...decodeResponse(response)].map(({ payload }) => ({ ssz: payload })));

/** What the manual says is stored. `archive` prunes nothing, and gives the head and finality. */
class Model {
  keep: Keep = DAY;
  readonly blocks = new Set<Root>();
  readonly proofs = new Map<Root, number>();
  /** Blocks that have their states, with their slots. */
  readonly states = new Map<Root, number>();
  readonly archive: Database;
  highestCutoff = 0;

  constructor(archive: Database) {
    this.archive = archive;
    const { root, slot } = archive.status().checkpoint;
    this.states.set(root, slot);
  }

  async import(block: BuiltBlock): Promise<void> {
    const { checkpoint, head } = this.archive.status();
    if (block.slot <= checkpoint.slot) {
      const oldest = Math.min(...this.states.values());
      if (block.slot >= head.slot - slotsOf(this.keep)) this.store(block);
      else if (oldest < checkpoint.slot && block.slot >= oldest) this.blocks.add(block.root);
    } else if (!this.blocks.has(block.root)) {
      await this.archive.importBlock(block.ssz);
      this.blocks.add(block.root);
      this.states.set(block.root, block.slot);
      if (block.slot >= this.highestCutoff) this.store(block);
    }
    this.prune();
  }

  /** Each stored block of `chain` gets its state from its parent's, or from genesis. */
  computeStates(chain: readonly BuiltBlock[]): void {
    for (const [at, { root, slot, parentRoot }] of chain.entries()) {
      if (!this.blocks.has(root)) continue;
      if (at === 0) this.states.set(parentRoot, 0);
      if (this.states.has(parentRoot)) this.states.set(root, slot);
    }
  }

  store({ root, slot }: BuiltBlock): void {
    this.blocks.add(root);
    this.proofs.set(root, slot);
  }

  prune(): void {
    const { head, finalized } = this.archive.status();
    const cutoff = head.slot - slotsOf(this.keep);
    if (cutoff > finalized.slot) return;
    this.highestCutoff = Math.max(this.highestCutoff, cutoff);
    for (const [root, slot] of this.proofs) if (slot < cutoff) this.proofs.delete(root);
  }
}

class Run {
  db!: Database;
  model!: Model;
  readonly #random: Random;
  readonly #chain: SparseChain;
  readonly #built: BuiltBlock[];
  #options!: Partial<OpenOptions>;
  /** Holds the whole chain, and gives its checkpoints. */
  source!: Database;
  /** How many of the chain's blocks lie up to the anchor, and how many have been imported. */
  #anchored = 0;
  #reached = 0;

  constructor(random: Random) {
    this.#random = random;
    this.#chain = new SparseChain(genesis, random).growTo(70_000, [2, 30, 50, 70]);
    this.#built = [...this.#chain.blocks];
  }

  async start(): Promise<void> {
    const random = this.#random;
    const { blocks } = this.#chain;
    this.#reached = this.#anchored = chance(random, 0.2) ? 0 : random.integer(1, blocks.length - 9);
    const anchor = blocks[this.#anchored - 1];
    const block = chance(random, 0.5) ? anchor?.ssz : undefined;
    this.source = await openUnmanaged({ genesis });
    await importAll(this.source, [responseOf(blocks)]);
    const checkpoint = anchor && { state: (await this.source.getState(anchor.root))!.ssz, block };
    this.model = new Model(await openUnmanaged({ genesis, checkpoint, keepProofs: "all" }));
    if (anchor && block) this.model.store(anchor);
    const tuning = { slabBlocks: pick(random, [1, 4, 256]), segmentBytes: 20_000 };
    this.#options = { genesis, checkpoint, tuning, serveAllProofs: true };
    await this.#open(scratchFolder());
  }

  async #open(datadir: string, keepProofs?: Keep): Promise<void> {
    await this.db?.close();
    this.#options = { ...this.#options, datadir };
    this.db = await openUnmanaged({ ...this.#options, keepProofs });
    this.model.keep = keepProofs ?? this.model.keep;
  }

  /** Sometimes the process dies after one of the commits, and the next one imports the same again. */
  async #import(blocks: BuiltBlock[]): Promise<void> {
    const isKilled = chance(this.#random, 0.1);
    let leftBehind: string | undefined;
    const onProgress = () => {
      if (isKilled) leftBehind ??= copyOfFolder(this.#options.datadir!);
    };
    const { failure } = await this.db.importResponse([responseOf(blocks)], { onProgress });
    expect(failure).toBeUndefined();
    if (leftBehind) {
      await this.#open(leftBehind);
      await importAll(this.db, [responseOf(blocks)]);
    }
    for (const block of blocks) await this.model.import(block);
  }

  readonly steps: Record<string, () => Promise<void>> = {
    advance: () => {
      const from = this.#reached;
      this.#reached = Math.min(this.#chain.blocks.length, from + this.#random.integer(1, 12));
      return this.#import(this.#chain.blocks.slice(from, this.#reached));
    },
    backfill: () => {
      const random = this.#random;
      const share = pick(random, [0.2, 0.7, 1]);
      const some = this.#chain.blocks
        .slice(pick(random, [0, random.integer(0, this.#anchored)]), this.#anchored)
        .filter(() => chance(random, share))
        .map((block) => ({ block, order: random.fraction() }))
        .sort((a, b) => a.order - b.order);
      return this.#import(some.map(({ block }) => block));
    },
    fork: async () => {
      const random = this.#random;
      const parents = this.#chain.blocks.slice(Math.max(0, this.#anchored - 1), this.#reached);
      if (parents.length === 0) return;
      const { state } = pick(random, parents);
      const branch = chance(random, 0.5)
        ? [this.#chain.build(state, state.slot + random.integer(2, 30_000), false)]
        : this.#chain.leap(state, random.integer(3, 180));
      const added = branch.filter(({ root }) => !this.#built.some((it) => it.root === root));
      this.#built.push(...added);
      await this.#import(added);
    },
    moveToCheckpoint: async () => {
      const { db, model, source } = this;
      const random = this.#random;
      const { blocks } = this.#chain;
      const count = Math.min(blocks.length, Math.max(1, this.#reached + random.integer(-3, 9)));
      const target = blocks[count - 1]!;
      const block = pick(random, [target.ssz, withoutProof(target).ssz, undefined]);
      const checkpoint = { state: (await source.getState(target.root))!.ssz, block };
      const { finalized } = db.status();
      const isOnChain = (tip: Root, { root, slot }: BlockRef) =>
        slot === 0 || this.#ancestryOf(tip).some((it) => it.root === root);
      const moved = await db.moveToCheckpoint(checkpoint).then(
        (result) => result.moved,
        (error) => error.code,
      );
      const isBehind = isOnChain(finalized.root, target);
      if (!isBehind && !isOnChain(target.root, finalized))
        return expect(moved).toBe("INVALID_CHECKPOINT");
      expect(moved).toBe(count > this.#reached);
      if (!moved) return;
      await model.archive.moveToCheckpoint(checkpoint);
      this.#reached = this.#anchored = count;
      model.states.set(target.root, target.slot);
      if (block === target.ssz) model.store(target);
      else if (block) model.blocks.add(target.root);
      model.highestCutoff = 0;
      model.prune();
    },
    changeRetention: async () => {
      this.model.keep = pick<Keep>(this.#random, [DAY, 30_000, 45_000, "all"]);
      await this.db.prune({ keepProofs: this.model.keep });
      this.model.prune();
    },
    /** The two calls may share a commit, in which the tombstone must come first. */
    pruneAndBackfillTogether: async () => {
      const changes = [this.db.prune({ keepProofs: DAY }), this.db.prune({ keepProofs: "all" })];
      const blocks = this.#chain.blocks.slice(0, this.#anchored);
      await Promise.all([...changes, importAll(this.db, [responseOf(blocks)])]);
      this.model.keep = DAY;
      this.model.prune();
      this.model.keep = "all";
      for (const block of blocks) await this.model.import(block);
    },
    prune: () => this.db.prune(),
    restart: async () => {
      const before = this.db.getHistory();
      const how = pick(this.#random, ["reopen", "kill", "restore"]);
      let datadir = this.#options.datadir!;
      if (how === "kill") datadir = copyOfFolder(datadir);
      else if (how === "restore") {
        datadir = join(scratchFolder(), "backup");
        await this.db.backup(datadir);
      }
      await this.#open(datadir, pick<Keep | undefined>(this.#random, [undefined, "all"]));
      expect(this.db.getHistory()).toEqual(before);
    },
  };

  async expectAgreement(): Promise<void> {
    const { db, model } = this;
    await db.computeStates();
    model.computeStates(this.#chain.blocks.slice(0, this.#anchored));
    const { head, anchor, checkpoint, servedFromSlot } = db.status();
    expect(head).toEqual(model.archive.status().head);
    const sample = this.#built.filter(() => chance(this.#random, 0.05));
    for (const { root } of sample)
      expect(Boolean(await db.getState(root))).toBe(model.states.has(root));
    const withStates = (await db.getForkChoiceTree(0)).map(({ root }) => root);
    expect(new Set(withStates)).toEqual(new Set(model.states.keys()));
    const found = await Promise.all(this.#built.map(({ root }) => db.getBlock(root)));
    expect(found.map((it) => it?.body && [it.slot, it.ssz && sha256(it.ssz)])).toEqual(
      this.#built.map(({ root, slot, ssz }) =>
        model.blocks.has(root)
          ? [slot, model.proofs.has(root) ? sha256(ssz) : undefined]
          : undefined,
      ),
    );

    const canonical = this.#ancestryOf(head.root);
    const stateless = canonical.findLastIndex(({ parentRoot }) => !model.states.has(parentRoot));
    expect(anchor.slot).toBe(canonical[stateless]?.slot ?? 0);
    const lacking = canonical.filter(({ root }) => !model.proofs.has(root));
    const served = canonical.filter(({ slot }) => slot >= servedFromSlot);
    // Backfill cannot join the newest run once pruning has passed the checkpoint.
    const lowest = model.highestCutoff > checkpoint.slot + 1 ? model.highestCutoff : 0;
    const firstServed = Math.max(lowest, (lacking.at(-1)?.slot ?? 0) + 1);
    expect(digests(served)).toEqual(digests(canonical.filter(({ slot }) => slot >= firstServed)));
    const request = encodeBlocksByRangeRequest(servedFromSlot, 1024);
    expect(digestsIn(await collect(db.serve.blocksByRange(request)))).toEqual(
      digests(served.filter(({ slot }) => slot < servedFromSlot + 1024)),
    );

    const from = this.#random.integer(0, pick(this.#random, [checkpoint.slot, head.slot]));
    const to = from + this.#random.integer(0, 12_000);
    const inRange = ({ slot }: BuiltBlock) => from <= slot && slot <= to;
    let exported: unknown;
    const write = async (response: AsyncIterable<Uint8Array>) => {
      exported = digestsIn(await collect(response));
    };
    await db.exportBlocks(write, { from, to }).catch((error) => (exported = error.code));
    expect(exported).toEqual(
      lacking.some(inRange) ? "RESOURCE_UNAVAILABLE" : digests(canonical.filter(inRange)),
    );
    if (chance(this.#random, 0.3)) await db.verify();
  }

  #ancestryOf(root: Root): BuiltBlock[] {
    const block = this.#built.find((it) => it.root === root);
    return block ? [...this.#ancestryOf(block.parentRoot), block] : [];
  }
}

check(
  "the blocks, proofs and states held follow the model through any mix of calls",
  { quick: 4, soak: 60, unit: "steps" },
  async (random) => {
    const run = new Run(random);
    const names = [...Object.keys(run.steps), "advance", "advance", "backfill", "backfill"];
    const done: string[] = [];
    try {
      await run.start();
      while (done.length < STEPS) {
        done.push(pick(random, names));
        await run.steps[done.at(-1)!]!();
        await run.expectAgreement();
      }
      await run.db.verify();
    } catch (cause) {
      throw new Error(`after ${done.join(", ")}: ${(cause as Error).message}`, { cause });
    } finally {
      await Promise.all([run.db?.close(), run.model?.archive.close(), run.source?.close()]);
    }
    return STEPS;
  },
);
