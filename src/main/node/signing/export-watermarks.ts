import { type Root, toHex } from "../../../shared/bytes.js";
import { hasCode, ignoreCode, type VerityError } from "../../../shared/errors.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import { defineChain, genesisAnchorOf } from "../../engine/genesis/anchor.js";
import type { Genesis } from "../../engine/genesis/genesis-file.js";
import { DEFAULT_STORE_TUNING, readChainStore } from "../../engine/store/datadir.js";
import { requireChain } from "../../engine/store/format-and-chain-identity.js";
import { tables } from "../../engine/store/schema.js";
import type { TableReader } from "../../engine/store/tables.js";
import type { WatermarkExport } from "./watermark-file.js";
import { WatermarkTable } from "./watermark-table.js";

const ignoreDamage = ignoreCode("DATABASE_CORRUPT");

async function readFingerprint(reader: TableReader): Promise<Root> {
  return toHex(await reader.require(tables.metadata, "chain_fingerprint"));
}

async function givenRegistry(reader: TableReader, genesis: Genesis): Promise<Uint8Array> {
  const chain = defineChain(genesis);
  await requireChain(reader, chain);
  return chain.genesis.constants.validators;
}

/** Every state has the same registry. A wrong key is worse than none, so it must fit the chain. */
async function storedRegistry(reader: TableReader): Promise<Uint8Array | undefined> {
  const fingerprint = await readFingerprint(reader).catch(ignoreDamage);
  for await (const page of reader.scan(tables.snapshots)) {
    for (const [, snapshot] of page) {
      const state = splitState(snapshot);
      if (!fingerprint || genesisAnchorOf(state).stateRoot === fingerprint) return state.validators;
    }
  }
  return undefined;
}

/**
 * The signing watermarks of a datadir, even of one that is refused as damaged. With a `genesis`, a
 * datadir of another chain is refused. Without one, they lack their public keys if the damage has
 * reached the registry. A damaged log may have lost the newest, so it throws, unless `onLogDamage`
 * is given.
 */
export async function exportWatermarks(
  datadir: string,
  genesis?: Genesis,
  { onLogDamage }: { readonly onLogDamage?: (error: VerityError) => void } = {},
): Promise<WatermarkExport> {
  const read = async (reader: TableReader): Promise<WatermarkExport> => {
    const registry = genesis
      ? await givenRegistry(reader, genesis)
      : await storedRegistry(reader).catch(ignoreDamage);
    // The rows need no other table, so they can be read from a database that is refused.
    const rows = await reader.all(tables.watermarks);
    return new WatermarkTable(registry ?? new Uint8Array(), rows).export();
  };
  try {
    return await readChainStore(datadir, DEFAULT_STORE_TUNING, read);
  } catch (error) {
    if (!onLogDamage || !hasCode(error, "DATABASE_CORRUPT")) throw error;
    const salvaged = await readChainStore(datadir, DEFAULT_STORE_TUNING, read, { salvage: true });
    onLogDamage(error as VerityError);
    return salvaged;
  }
}
