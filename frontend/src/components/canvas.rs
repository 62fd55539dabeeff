//! Sets up a `<canvas>` as a plotters drawing area that is sharp on high-density screens.

use leptos::html;
use leptos::prelude::*;
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, IntoDrawingArea};
use plotters_canvas::CanvasBackend;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ResizeObserver};

use super::fast_canvas::FastCanvasBackend;

/// The largest canvas width or height that all browsers support.
const MAX_CANVAS_SIDE: f64 = 16_000.0;

/// Clears the canvas, makes it large enough, and returns a drawing area whose coordinates are CSS pixels.
pub fn area(canvas: HtmlCanvasElement, width: i32, height: i32) -> Option<DrawingArea<FastCanvasBackend, Shift>> {
    let density = window().device_pixel_ratio().min(MAX_CANVAS_SIDE / f64::from(height.max(1))).max(1.0);
    let [width, height] = [width, height].map(|side| (f64::from(side) * density).ceil() as u32);
    // A new size allocates a new bitmap, which takes as long as drawing a map. The style sheet crops a higher one.
    let is_reusable = canvas.width() == width && (height..=height.saturating_mul(2)).contains(&canvas.height());
    if !is_reusable {
        canvas.set_height(height);
    }
    // This clears the canvas, even if the width is the same.
    canvas.set_width(width);
    let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.dyn_into().ok()?;
    context.scale(density, density).ok()?;
    Some(FastCanvasBackend::new(CanvasBackend::with_canvas_object(canvas)?, context).into_drawing_area())
}

/// Tracks the element's width in CSS pixels. The width is zero until the element is mounted.
pub fn width_of(element: NodeRef<html::Div>) -> Memo<i32> {
    let size = size_of(element);
    Memo::new(move |_| size.get().0)
}

/// Tracks the element's width and height.
pub fn size_of(element: NodeRef<html::Div>) -> ReadSignal<(i32, i32)> {
    let (size, set_size) = signal((0, 0));
    let observer = StoredValue::new_local(None::<(ResizeObserver, Closure<dyn Fn()>)>);
    element.on_load(move |element| {
        let measured = element.clone();
        let measure = Closure::<dyn Fn()>::new(move || {
            // Wait for the next frame. The browser reports a resize inside the observer's callback as a loop.
            let size = (measured.client_width(), measured.client_height());
            request_animation_frame(move || _ = set_size.try_set(size));
        });
        if let Ok(resize_observer) = ResizeObserver::new(measure.as_ref().unchecked_ref()) {
            resize_observer.observe(&element);
            observer.set_value(Some((resize_observer, measure)));
        }
    });
    on_cleanup(move || {
        observer.try_with_value(|stored| {
            if let Some((resize_observer, _)) = stored {
                resize_observer.disconnect();
            }
        });
    });
    size
}
