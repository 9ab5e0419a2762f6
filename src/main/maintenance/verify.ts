import { type BlockRef, type Root, readRoot } from "../../shared/bytes.js";
import { HEADER } from "../../shared/ssz/block-bytes.js";
import { loadChain } from "../chain/load.js";
import type { Origin } from "../chain/origin.js";
import type { Moment } from "../chain/reads/moment.js";
import { hasSnapshot } from "../chain/snapshots.js";
import { verifyModuleStores } from "../modules/stores.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import { slotBound } from "../store/keys.js";
import { corruption, missingRow } from "../store/reader.js";
import { type Table, tables } from "../store/schema.js";
import { type MaintenanceOptions, trackProgress, workOf } from "./task.js";
import { type Inspection, verifyBlocks } from "./verify-blocks.js";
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
  readonly modules?: readonly string[];
}

export interface VerifyParts {
  readonly origin: Origin;
  readonly pool: WorkerPool;
  readonly datadir?: string;
}

type Tables = typeof tables;
type Belongs<T> =
  T extends Table<infer Key, infer Value> ? (key: Key, value: Value) => boolean : never;
/** For each table, whether a row has a place in it. A table added to the schema must be added here. */
type RowRules = { readonly [Name in Exclude<keyof Tables, "proofs">]: Belongs<Tables[Name]> };

function rowRules({ loaded }: Inspection, blocks: ReadonlyMap<Root, BlockRef>): RowRules {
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
    // Watermarks follow keys between datadirs, so any that decodes has its place.
    watermarks: () => true,
  };
}

/** Decodes every row, and refuses those that nothing refers to. */
async function countRows(inspection: Inspection, rules: RowRules): Promise<Record<string, number>> {
  const rows: Record<string, number> = {};
  for (const [name, rule] of Object.entries(rules)) {
    const table = tables[name as keyof RowRules] as Table<unknown, unknown>;
    const belongs = rule as Belongs<typeof table>;
    let count = 0;
    for await (const page of inspection.reader.scan(table)) {
      const orphan = page.find(([key, value]) => !belongs(key, value));
      if (orphan) throw corruption(table, orphan[0], "no stored block calls for this row");
      count += page.length;
      inspection.advance(table.name, page.length);
    }
    rows[table.name] = count;
  }
  return rows;
}

/** Checks every invariant of the schema as of one commit, trusting only what the tables hold. */
export async function verify(
  { origin, pool, datadir }: VerifyParts,
  moment: Moment,
  options: MaintenanceOptions,
): Promise<VerifyResult> {
  const { reader } = moment;
  const loaded = await loadChain(reader, origin.identity.chainFingerprint);
  const { tree } = loaded.forkChoice;
  const lost = moment.nodes().find(({ root }) => !tree.get(root));
  if (lost) throw missingRow(tables.parents, lost);

  const backfilled: BlockRef[] = [];
  for await (const page of reader.scan(tables.canonical, { to: slotBound(tree.anchor.slot) }))
    backfilled.push(...page.map(([slot, root]) => ({ slot, root })));
  const blocks = new Map([...backfilled, ...tree.nodes()].map((block) => [block.root, block]));
  const advance = trackProgress(workOf(moment), options);
  const inspection = { reader, loaded, pool, advance };

  // Proofs go first: beside a running writer, pruning removes their oldest files.
  const proofs = await verifyProofs(inspection, blocks);
  await verifyBlocks(inspection, backfilled);
  const rows = await countRows(inspection, rowRules(inspection, blocks));
  return {
    blocks: blocks.size,
    rows: { ...rows, [tables.proofs.name]: proofs },
    proofsVerified: pool.verifies,
    modules: datadir ? await verifyModuleStores(datadir, options.signal) : [],
  };
}
