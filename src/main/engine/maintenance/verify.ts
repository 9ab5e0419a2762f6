import { findInTurns, pagesInTurns } from "../../../shared/async/event-loop.js";
import { type BlockRef, type Root, readRoot } from "../../../shared/bytes.js";
import { HEADER } from "../../../shared/ssz/block-bytes.js";
import type { ChainInfo } from "../chain/chain-info.js";
import { loadChain } from "../chain/load-chain.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import { hasSnapshot } from "../chain/state-snapshots.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import { type Table, tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import { type MaintenanceOptions, trackProgress, workOf } from "./progress.js";
import { type VerifyContext, verifyBlocks } from "./verify-blocks.js";
import { verifyProofs } from "./verify-proofs.js";

/** What `verify` found to be in order. */
export interface VerifyResult {
  /** The blocks of every branch, backfilled ones and the anchor included. */
  readonly blocks: number;
  /** The rows of each table, by name. */
  readonly rows: Readonly<Record<string, number>>;
  /** Whether a verifier passed every proof. Without one, only their encoding is checked. */
  readonly proofsVerified: boolean;
  /** The names of the module stores that were checked. */
  readonly modules: readonly string[];
}

export interface VerifyDeps {
  readonly chainInfo: ChainInfo;
  readonly pool: WorkerPool;
  /** Reads every entry of each module store, and returns their names. */
  verifyModuleStores(signal: AbortSignal | undefined): Promise<string[]>;
}

type Tables = typeof tables;
type RowPredicate<T> =
  T extends Table<infer Key, infer Value> ? (key: Key, value: Value) => boolean : never;
/** For each table, whether a row belongs in it. A table added to the schema must be added here. */
type RowRules = { readonly [Name in Exclude<keyof Tables, "proofs">]: RowPredicate<Tables[Name]> };

function rowRules({ loaded }: VerifyContext, blocks: ReadonlyMap<Root, BlockRef>): RowRules {
  const { tree } = loaded.forkChoice;
  const stateRoots = new Set<Root>();
  const checkedOnLoading = (): boolean => true;
  return {
    headers: (root, header) => {
      if (tree.get(root)) stateRoots.add(readRoot(header, HEADER.stateRoot));
      return blocks.has(root);
    },
    bodies: (root) => blocks.has(root),
    snapshots: (root) => {
      const node = tree.get(root);
      return node !== undefined && hasSnapshot(node);
    },
    diffs: (root) => tree.get(root)?.parent !== undefined,
    stateRoots: (stateRoot) => stateRoots.has(stateRoot),
    canonical: checkedOnLoading,
    parents: checkedOnLoading,
    knownVotes: checkedOnLoading,
    pendingVotes: checkedOnLoading,
    metadata: checkedOnLoading,
    // Watermarks move between datadirs with their keys, so any row that decodes is valid.
    watermarks: () => true,
  };
}

/** Decodes every row, and refuses those that nothing refers to. */
async function countRows(context: VerifyContext, rules: RowRules): Promise<Record<string, number>> {
  const rows: Record<string, number> = {};
  for (const [name, rule] of Object.entries(rules)) {
    const table = tables[name as keyof RowRules] as Table<unknown, unknown>;
    const belongs = rule as RowPredicate<typeof table>;
    let count = 0;
    for await (const page of context.reader.scan(table)) {
      const orphan = page.find(([key, value]) => !belongs(key, value));
      if (orphan) throw corruption(table, orphan[0], "no stored block calls for this row");
      count += page.length;
      context.advance(table.name, page.length);
    }
    rows[table.name] = count;
  }
  return rows;
}

/** Checks every invariant of the schema as of one commit, trusting only what the tables hold. */
export async function verify(
  { chainInfo, pool, verifyModuleStores }: VerifyDeps,
  commit: CommitSnapshot,
  options: MaintenanceOptions,
): Promise<VerifyResult> {
  const { reader } = commit;
  const loaded = await loadChain(reader, chainInfo);
  const { tree } = loaded.forkChoice;
  const lost = await findInTurns(commit.nodes(), ({ root }) => !tree.has(root));
  if (lost) throw missingRow(tables.parents, lost);

  const backfilled = await commit.canonicalBlocks(0, tree.anchor.slot - 1);
  const blocks = new Map<Root, BlockRef>();
  for await (const page of pagesInTurns(backfilled.concat(tree.nodes())))
    for (const block of page) blocks.set(block.root, block);
  const advance = trackProgress(workOf(commit), options);
  const context = {
    reader,
    loaded,
    history: commit.history,
    pool,
    advance,
    signal: options.signal,
  };

  // Proofs go first: beside a running writer, pruning removes their oldest files.
  const proofs = await verifyProofs(context, blocks);
  await verifyBlocks(context, backfilled);
  const rows = await countRows(context, rowRules(context, blocks));
  return {
    blocks: blocks.size,
    rows: { ...rows, [tables.proofs.name]: proofs },
    proofsVerified: pool.verifies,
    modules: await verifyModuleStores(options.signal),
  };
}
