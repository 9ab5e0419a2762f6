export type { SigningGuard } from "./signing-guard.js";
export {
  parseWatermarks,
  type Watermark,
  type WatermarkExport,
} from "./watermark-file.js";
