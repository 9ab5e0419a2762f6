export type { Modules } from "./modules.js";
export type { ModuleStatus } from "./status.js";
export { type ModuleStores, openModuleStores, type StoredModule } from "./stores.js";
