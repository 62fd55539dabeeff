//! A wrapper for the plotters canvas back end that fills rectangles faster. The original formats a colour string for
//! every rectangle, which is slower than the fill itself, and a heatmap can have ten thousand rectangles.

use std::collections::HashMap;

use plotters_backend::{BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind};
use plotters_canvas::CanvasBackend;
use wasm_bindgen::JsValue;
use web_sys::CanvasRenderingContext2d;

type CanvasError = <CanvasBackend as DrawingBackend>::ErrorType;
type DrawResult = Result<(), DrawingErrorKind<CanvasError>>;

pub struct FastCanvasBackend {
    inner: CanvasBackend,
    context: CanvasRenderingContext2d,
    fill_style: JsValue,
    colours: HashMap<(u8, u8, u8), JsValue>,
}

impl FastCanvasBackend {
    pub fn new(inner: CanvasBackend, context: CanvasRenderingContext2d) -> Self {
        Self { inner, context, fill_style: "fillStyle".into(), colours: HashMap::new() }
    }
}

impl DrawingBackend for FastCanvasBackend {
    type ErrorType = CanvasError;

    fn draw_rect<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
        fill: bool,
    ) -> DrawResult {
        let BackendColor { alpha, rgb: rgb @ (red, green, blue) } = style.color();
        if !fill || alpha < 1.0 {
            return self.inner.draw_rect(from, to, style, fill);
        }
        let colour = self.colours.entry(rgb).or_insert_with(|| format!("#{red:02x}{green:02x}{blue:02x}").into());
        _ = js_sys::Reflect::set(&self.context, &self.fill_style, colour);
        self.context.fill_rect(from.0.into(), from.1.into(), (to.0 - from.0).into(), (to.1 - from.1).into());
        Ok(())
    }

    fn get_size(&self) -> (u32, u32) {
        self.inner.get_size()
    }

    fn ensure_prepared(&mut self) -> DrawResult {
        self.inner.ensure_prepared()
    }

    fn present(&mut self) -> DrawResult {
        self.inner.present()
    }

    fn draw_pixel(&mut self, at: BackendCoord, colour: BackendColor) -> DrawResult {
        self.inner.draw_pixel(at, colour)
    }

    fn draw_line<S: BackendStyle>(&mut self, from: BackendCoord, to: BackendCoord, style: &S) -> DrawResult {
        self.inner.draw_line(from, to, style)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(&mut self, path: I, style: &S) -> DrawResult {
        self.inner.draw_path(path, style)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> DrawResult {
        self.inner.fill_polygon(path, style)
    }

    fn draw_circle<S: BackendStyle>(&mut self, centre: BackendCoord, radius: u32, style: &S, fill: bool) -> DrawResult {
        self.inner.draw_circle(centre, radius, style, fill)
    }

    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, style: &S, at: BackendCoord) -> DrawResult {
        self.inner.draw_text(text, style, at)
    }
}
