export type { BlockResult } from "./live-blocks.js";
