export type { SlotRange } from "../../shared/module-store/cursor.js";
export type { KeyPage } from "../../shared/module-store/local-store.js";
export type { EntryPage, ModuleEntry } from "../../shared/module-store/snapshot.js";
export { openModuleStores } from "./datadir-stores.js";
export type { ModuleView } from "./module-view.js";
export type { ModuleStatus, StoredModule, StoreStatus } from "./status.js";
export type { ModuleStores, Modules } from "./types.js";
