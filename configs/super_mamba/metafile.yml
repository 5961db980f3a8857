Collections:
  - Name: Super Mamba
    Metadata:
      Architecture: [RFAConv, Spatial Attention, Squeeze-and-Excitation, VSS, FEM, BiFPN, YOLOv8 Head]
    README: docs/papers.md

Models:
  - Name: super-mamba_n_hit-uav
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n_gpu.py
    Metadata:
      Training Data: HIT-UAV
      Training Resources: 1x H100 GPU
    Results:
      - Task: Object Detection
        Dataset: HIT-UAV val
        Metrics:
          box AP: 59.5
          box AP50: 90.6
    Weights: super-mamba_n_hit-uav
    README: docs/weights.md
  - Name: super-mamba_n_base
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n.py
    Metadata:
      Training Data: [HIT-UAV, Halmstad, drawn scenes]
      Training Resources: 1 CPU core
    Results:
      - Task: Object Detection
        Dataset: HIT-UAV val
        Metrics:
          box AP: 46.3
          box AP50: 77.3
    Weights: super-mamba_n_base
    README: docs/weights.md
  - Name: super-mamba_n
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n.py
  - Name: super-mamba_n_p2
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n_p2.py
  - Name: super-mamba_n_pgi
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n_pgi.py
  - Name: super-mamba_s
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_s.py
  - Name: super-mamba_s_vedai
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_s_vedai.py
  - Name: super-mamba_s_m3fd
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_s_m3fd.py
  - Name: super-mamba_s_llvip
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_s_llvip.py
  - Name: super-mamba_n_obb
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_n_obb.py
  - Name: super-mamba_s_obb
    In Collection: Super Mamba
    Config: configs/super_mamba/super-mamba_s_obb.py
  - Name: super-mamba_n_dota_obb
    In Collection: Super Mamba
    Config: configs/super_mamba/dota/super-mamba_n_dota_obb.py
  - Name: super-mamba_s_dota_obb
    In Collection: Super Mamba
    Config: configs/super_mamba/dota/super-mamba_s_dota_obb.py
