// Owns a module's LMDB file. It runs none of the module's code, so it never has to be killed mid-write.
import { proxy } from "comlink";
import type { ModuleServices, StoreThreadApi } from "../../../shared/modules/messages.js";
import { StoreWriter } from "../../../shared/modules/store/store-writer.js";
import { exposeToParent } from "../../../shared/threads/rpc.js";
import { startInstance } from "./module-instance.js";

let writer: StoreWriter;
let services: ModuleServices;

const api: StoreThreadApi = {
  async open(path, given) {
    services = given;
    writer = await StoreWriter.open(path);
    return writer.file.summary();
  },
  spawn: (manifest) => proxy(startInstance(manifest, writer, services)),
  cursorBefore: async (blocks) => writer.file.undoRecord(blocks).before,
  noteError: (error) =>
    writer.enqueue((file) => {
      file.commit(new Map(), { cursor: file.summary().cursor, error }, []);
      return file.summary();
    }),
  snapshot: async () => proxy(await writer.snapshot()),
  backup: (destination) => writer.backup(destination),
  compact: () => writer.compact(),
  close: () => writer.close(),
};

exposeToParent(api);
