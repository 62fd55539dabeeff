import start from "./app.js";

start().catch((error) => {
  document.body.textContent = "Plimsoll could not start. Reload the page; it needs a browser with WebAssembly.";
  throw error;
});
