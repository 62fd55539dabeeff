//! A canvas as a plotters drawing area, sharp on dense screens.

use leptos::html;
use leptos::prelude::*;
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, IntoDrawingArea};
use plotters_canvas::CanvasBackend;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ResizeObserver};

use super::brush::Brush;

/// The longest side that every browser allows a canvas.
const LONGEST_SIDE: f64 = 16_000.0;

/// Clears the canvas. Its coordinates are then CSS pixels.
pub fn area(canvas: HtmlCanvasElement, width: i32, height: i32) -> Option<DrawingArea<Brush, Shift>> {
    let density = window().device_pixel_ratio().min(LONGEST_SIDE / f64::from(height.max(1))).max(1.0);
    canvas.set_width((f64::from(width) * density).ceil() as u32);
    canvas.set_height((f64::from(height) * density).ceil() as u32);
    let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.dyn_into().ok()?;
    context.scale(density, density).ok()?;
    Some(Brush::new(CanvasBackend::with_canvas_object(canvas)?, context).into_drawing_area())
}

/// The element's width in CSS pixels, or zero until it is on the page.
pub fn width_of(element: NodeRef<html::Div>) -> ReadSignal<i32> {
    let (width, set_width) = signal(0);
    let observer = StoredValue::new_local(None::<(ResizeObserver, Closure<dyn Fn()>)>);
    element.on_load(move |element| {
        let measured = element.clone();
        let measure = Closure::<dyn Fn()>::new(move || {
            // Resizing the canvas within the observer's own call would be reported as a loop.
            let now = measured.client_width();
            request_animation_frame(move || _ = set_width.try_set(now));
        });
        if let Ok(watching) = ResizeObserver::new(measure.as_ref().unchecked_ref()) {
            watching.observe(&element);
            observer.set_value(Some((watching, measure)));
        }
    });
    on_cleanup(move || {
        observer.try_with_value(|held| held.iter().for_each(|(watching, _)| watching.disconnect()));
    });
    width
}
