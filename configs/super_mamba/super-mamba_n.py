_base_ = ["../_base_/runtime.py", "../_base_/crops.py", "../_base_/schedule.py"]

model = dict(
    type="SingleStageDetector",
    data_preprocessor=dict(type="StackedBatchPreprocessor", mean=[114.0], std=[64.0], pad_size_divisor=32),
    backbone=dict(
        type="SuperMamba",
        in_channels=3,
        stem_width=8,
        widths=[32, 64, 128, 256],
        depths=[1, 1, 1, 1],
        out_indices=[1, 2, 3],
        block=dict(state_size=1, expansion=1.0, ffn_ratio=1.0, gated=True),
        rfaconv=True,
        input_gate=True,
        sam=True,
        se=True,
    ),
    neck=dict(type="FEMBiFPN", in_channels=[64, 128, 256], out_channels=64, repeats=1, fem=True),
    bbox_head=dict(
        type="SmallObjectHead",
        head_module=dict(
            type="SmallObjectHeadModule", num_classes=8, in_channels=[64] * 3, featmap_strides=[8, 16, 32]
        ),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True, reduction="none", loss_weight=0.5),
        loss_bbox=dict(
            type="mmyolo.IoULoss",
            iou_mode="ciou",
            bbox_format="xyxy",
            reduction="sum",
            loss_weight=7.5,
            return_iou=False,
        ),
        loss_dfl=dict(type="DistributionFocalLoss", reduction="sum", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type="SmallObjectAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True, score_thr=0.001, nms_pre=30000, nms=dict(type="nms", iou_threshold=0.6), max_per_img=3000
    ),
)
