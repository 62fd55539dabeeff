//! `GET /heatmap.svg` and `GET /heatmap.csv`. Both accept the parameters of `/placement`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use plimsoll_present::{OutputSize, Presenter};
use plimsoll_shared::chart::{HeatmapQuery, HeatmapRenderer, Layout, MapHeight, Scene, Table, Theme};
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use schemars::JsonSchema;
use serde::Deserialize;

use super::csv::csv_file;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Query;
use crate::http::read_context::ReadContext;

const SIDE_LENGTHS: RangeInclusive<i32> = 320..=4_096;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImageParams {
    theme: Theme,
    #[schemars(range(min = *SIDE_LENGTHS.start(), max = *SIDE_LENGTHS.end()))]
    width: i32,
    /// The height that is available for the cells. They are drawn as large as fits.
    #[schemars(range(min = *SIDE_LENGTHS.start(), max = *SIDE_LENGTHS.end()))]
    height: i32,
}

impl Default for ImageParams {
    fn default() -> Self {
        Self { theme: Theme::Light, width: 960, height: 640 }
    }
}

pub async fn svg(
    context: ReadContext,
    uri: Uri,
    Query(ImageParams { theme, width, height }): Query<ImageParams>,
) -> ApiResult<impl IntoResponse> {
    let query = parse_query(&uri)?;
    if !SIDE_LENGTHS.contains(&width) || !SIDE_LENGTHS.contains(&height) {
        return Err(ApiError::bad_request(format!(
            "width and height must be from {} to {}",
            SIDE_LENGTHS.start(),
            SIDE_LENGTHS.end()
        )));
    }
    let svg = context.compute_with_usage(move |presenter| {
        let scene = scene(presenter, &query, OutputSize::Drawable)?;
        let layout = Layout::new(&scene, width, MapHeight::About(height));
        let renderer = HeatmapRenderer { scene: &scene, layout: &layout, theme };
        let mut svg = String::new();
        let caption = caption(presenter, &scene, &layout);
        let size = (width as u32, renderer.height_with_legend(&caption) as u32);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let drawn = renderer.draw_with_legend(&area, &caption);
        drawn.and_then(|()| area.present()).map_err(ApiError::internal)?;
        drop(area);
        Ok(svg)
    });
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg.await?))
}

pub async fn csv(context: ReadContext, uri: Uri) -> ApiResult<impl IntoResponse> {
    let query = parse_query(&uri)?;
    let csv = context
        .compute_with_usage(move |presenter| Ok(Table::new(&scene(presenter, &query, OutputSize::Complete)?).to_csv()))
        .await?;
    Ok(csv_file("placement.csv", csv))
}

fn parse_query(uri: &Uri) -> ApiResult<HeatmapQuery> {
    let query = uri.query().unwrap_or_default();
    HeatmapQuery::validate(query).map_err(ApiError::bad_request)?;
    Ok(HeatmapQuery::parse(query))
}

/// Builds the scene. A file has no banners, so if the data is stale or incomplete, every cell is marked as uncertain.
fn scene(presenter: &Presenter, query: &HeatmapQuery, size: OutputSize) -> ApiResult<Scene> {
    let mut placement = presenter.placement(query, size);
    if let Some(job) = &placement.unknown_job {
        return Err(ApiError::not_found(format!("there is no job {job}; name it as NAMESPACE/ID")));
    }
    Arc::make_mut(&mut placement.cells).iter_mut().for_each(|cell| cell.uncertain = !presenter.is_complete());
    Ok(Scene::new(&placement, query.clone()))
}

fn caption(presenter: &Presenter, scene: &Scene, layout: &Layout) -> Vec<String> {
    let region = &presenter.cluster().region_info.region;
    let at = presenter.as_of().rfc3339();
    let warning = (!presenter.is_complete()).then(|| "This data is out of date, or incomplete.".to_owned());
    scene
        .warning()
        .into_iter()
        .chain(scene.omission_note(layout.node_count()))
        .chain(warning)
        .chain([format!("Region {region}, {}at {at}.", if presenter.is_past() { "as it was " } else { "" })])
        .collect()
}
