import { DEFAULT_ROCKSDB_TUNING } from "../backend/rocksdb/options.js";
import { genesisAnchor } from "../genesis/anchor.js";
import type { Genesis } from "../genesis/config.js";
import { readWatermarks, toExport, type WatermarkExport } from "../signing/watermark-file.js";
import { readChainStore } from "../store/datadir.js";
import { readMetadata } from "../store/identity.js";

/**
 * The signing watermarks of a datadir, even of one that is refused as damaged. With a `genesis`,
 * a datadir of another chain is refused.
 */
export function exportWatermarks(datadir: string, genesis?: Genesis): Promise<WatermarkExport> {
  return readChainStore(datadir, DEFAULT_ROCKSDB_TUNING, async (reader) => {
    if (genesis) await readMetadata(reader, genesisAnchor(genesis).stateRoot);
    return toExport(await readWatermarks(reader));
  });
}
